_target_: lightning_dupq.nn.losses.QuadrupletLoss
margin: 0.1
cross_margin: 0.05
every_question: false  # average the second term over all other questions

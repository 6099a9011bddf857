_target_: lightning_dupq.nn.losses.SoftmaxLoss
scale: 20.0

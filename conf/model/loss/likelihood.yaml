_target_: lightning_dupq.nn.losses.LikelihoodLoss

_target_: lightning_dupq.nn.losses.PairHingeLoss
margin: 0.25

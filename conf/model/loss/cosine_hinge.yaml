# The triplet loss with the margin of Shah et al. (2018).
_target_: lightning_dupq.nn.losses.TripletLoss
margin: 0.25

# The triplet loss with the margin that Kumar et al. (2019) use on SelQA.
_target_: lightning_dupq.nn.losses.TripletLoss
margin: 0.05

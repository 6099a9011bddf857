_target_: lightning_dupq.nn.losses.TripletLoss
margin: 0.2

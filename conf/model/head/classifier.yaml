_target_: lightning_dupq.nn.heads.PairClassifier
hidden: null  # one layer as wide as its input
dropout: 0.4

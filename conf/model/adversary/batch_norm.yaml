_target_: lightning_dupq.nn.adversaries.Discriminator
hidden: [768]
dropout: 0.4
batch_norm: true

_target_: lightning_dupq.nn.adversaries.Discriminator
hidden: [300, 300]

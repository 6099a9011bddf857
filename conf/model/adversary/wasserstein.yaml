_target_: lightning_dupq.nn.adversaries.WassersteinCritic
hidden: [300, 300]
clamp: 0.01

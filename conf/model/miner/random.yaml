_target_: lightning_dupq.nn.miners.RandomMiner

_target_: lightning_dupq.models.BM25
k1: 1.5
b: 0.75

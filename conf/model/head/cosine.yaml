# Use it with model/loss=cosine_hinge.
_target_: lightning_dupq.nn.heads.CosineHead

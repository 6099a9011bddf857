defaults:
  - encoder: bilstm
  - miner: drawn
  - loss: cosine_hinge
  - adversary: discriminator
  - _self_

_target_: lightning_dupq.models.ADA
adversary_weight: 0.01  # 0 is plain transfer
lr: 1e-3
adversary_lr: 1e-4

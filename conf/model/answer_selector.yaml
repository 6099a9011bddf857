defaults:
  - encoder: max_pooling
  - miner: hardest
  - loss: triplet
  - _self_

_target_: lightning_dupq.models.AnswerSelector
lr: 1e-3

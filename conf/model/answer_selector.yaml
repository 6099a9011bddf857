defaults:
  - encoder: max_pooling
  - miner: hardest
  - loss: triplet
  - optimizer: adam
  - scheduler: none
  - _self_

_target_: lightning_dupq.models.AnswerSelector
lr: ${oc.select:model.encoder.learning_rate,null}

defaults:
  - encoder: minilm_long
  - miner: hardest
  - loss: softmax
  - optimizer: adamw
  - scheduler: linear
  - _self_

_target_: lightning_dupq.models.TitleBody
lr: ${oc.select:model.encoder.learning_rate,null}
training_tokens: 128  # texts are cut here in training only
dropout: false

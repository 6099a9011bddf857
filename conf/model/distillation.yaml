defaults:
  - encoder: minilm_adapt
  - optimizer: adamw
  - scheduler: linear
  - _self_

_target_: lightning_dupq.models.Distillation
teacher:
  _target_: lightning_dupq.models.TextViews
  encoder: 0.35
  title_body: 0.35
  tfidf: 0.3
scale: 15  # of the cosines, before the softmax
lr: ${oc.select:model.encoder.learning_rate,null}
training_tokens: 128  # texts are cut here in training only
dropout: false

# @package _global_
defaults:
  - insuranceqa

model:
  encoder:
    embedding_dim: 2000

data:
  small_dev: true

trainer:
  max_epochs: 6

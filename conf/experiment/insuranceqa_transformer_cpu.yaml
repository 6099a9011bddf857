# @package _global_
defaults:
  - insuranceqa
  - override /model/encoder: minilm
  - override /model/loss: softmax

model:
  lr: 2e-4
  encoder:
    trained_layers: 2
    max_tokens: 80

data:
  small_dev: true
  batch_size: 64

trainer:
  max_epochs: 1
  limit_train_batches: 100

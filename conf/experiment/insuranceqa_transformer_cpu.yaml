# @package _global_
defaults:
  - insuranceqa
  - override /model/encoder: minilm_small
  - override /model/loss: softmax

data:
  small_dev: true
  batch_size: 64

trainer:
  max_epochs: 1
  limit_train_batches: 100

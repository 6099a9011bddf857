# @package _global_
defaults:
  - insuranceqa_lstm_cnn
  - override /model/miner: semi_hard

model:
  lr: 3e-3
  encoder:
    hidden: 48
    filters: 100
    max_tokens: 64
    vectors:
      smoothing: 1e-3

data:
  small_dev: true
  batch_size: 250

trainer:
  max_epochs: 3

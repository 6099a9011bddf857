# @package _global_
defaults:
  - insuranceqa_lstm_cnn
  - override /model/encoder: lstm_cnn_small
  - override /model/miner: semi_hard

data:
  small_dev: true
  batch_size: 250

trainer:
  max_epochs: 3

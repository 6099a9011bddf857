# @package _global_
# ADA for two cores. Held-out source pairs choose the checkpoint.
defaults:
  - override /model: ada
  - override /model/encoder: bilstm_small
  - override /model/miner: hardest
  - override /data: forum_pair

data:
  dev_size: 4000
  unlabelled: 50

trainer:
  max_epochs: 5

# @package _global_
# ADA for two cores. Held-out source pairs choose the checkpoint.
defaults:
  - override /model: ada
  - override /model/miner: hardest
  - override /data: forum_pair

model:
  encoder:
    embedding_dim: 100
    vectors:
      smoothing: 1e-3

data:
  dev_size: 4000
  unlabelled: 50

trainer:
  max_epochs: 5

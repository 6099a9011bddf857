# @package _global_
# What `make demo` runs: ADA on the bundled sample, in seconds.
defaults:
  - override /model: ada
  - override /model/miner: hardest
  - override /data: sample

model:
  encoder:
    embedding_dim: 64
    hidden: 64
    vectors:
      epochs: 100  # the sample has so little text

trainer:
  max_epochs: 10
  enable_progress_bar: false

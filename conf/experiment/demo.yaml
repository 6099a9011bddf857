# @package _global_
# What `make demo` runs: ADA on the bundled sample, in seconds.
defaults:
  - override /model: ada
  - override /data: sample

model:
  encoder:
    embedding_dim: 64
    hidden: 64
    vectors:
      epochs: 100  # the sample has so little text
      smoothing: 1e-2

trainer:
  max_epochs: 10
  enable_progress_bar: false

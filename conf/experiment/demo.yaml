# @package _global_
# What `make demo` runs: ADA on the bundled sample, in seconds.
defaults:
  - override /model: ada
  - override /model/encoder: bilstm_tiny
  - override /data: sample

trainer:
  max_epochs: 10
  enable_progress_bar: false

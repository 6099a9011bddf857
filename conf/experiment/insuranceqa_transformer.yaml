# @package _global_
# The paper uses batches of 32 with random negatives.
defaults:
  - insuranceqa
  - override /model/encoder: transformer

data:
  batch_size: 64

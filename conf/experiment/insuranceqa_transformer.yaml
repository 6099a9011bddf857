# @package _global_
# The paper uses batches of 32 with random negatives.
defaults:
  - insuranceqa
  - override /model/encoder: transformer

model:
  lr: 2e-5  # ours; the paper gives 1e-3 for all models

data:
  batch_size: 64

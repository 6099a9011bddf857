# @package _global_
defaults:
  - insuranceqa_sweep

data:
  small_dev: true

trainer:
  max_epochs: 3

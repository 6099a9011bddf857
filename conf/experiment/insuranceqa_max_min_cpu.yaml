# @package _global_
defaults:
  - insuranceqa_max_min

data:
  small_dev: true

trainer:
  max_epochs: 4

# @package _global_
defaults:
  - insuranceqa
  - override /model/encoder: max_pooling_wide

data:
  small_dev: true

trainer:
  max_epochs: 6

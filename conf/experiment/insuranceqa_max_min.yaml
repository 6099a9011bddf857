# @package _global_
defaults:
  - insuranceqa
  - override /model/encoder: max_min_pooling

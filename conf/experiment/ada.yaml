# @package _global_
# ADA as Poerner & Schütze (2019) ran it, which includes stopping on the target's test set.
defaults:
  - override /model: ada
  - override /data: forum_pair

data:
  stop_on: target_test

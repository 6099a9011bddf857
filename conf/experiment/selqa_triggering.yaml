# @package _global_
# Answer triggering as in Kumar et al. (2019).
defaults:
  - override /model: answer_selector
  - override /model/loss: quadruplet
  - override /data: selqa

data:
  triggering: true

trainer:
  max_epochs: 200

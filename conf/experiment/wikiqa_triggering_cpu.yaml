# @package _global_
defaults:
  - override /model: answer_selector
  - override /model/encoder: minilm
  - override /model/loss: quadruplet_mean
  - override /data: wikiqa

data:
  triggering: true
  batch_size: 32
  negatives: 3
  unanswerable: 16

trainer:
  max_epochs: 1

# @package _global_
defaults:
  - override /model: answer_selector
  - override /model/encoder: minilm
  - override /model/loss: quadruplet
  - override /data: wikiqa

model:
  lr: 1e-4

data:
  triggering: true
  batch_size: 32
  negatives: 3

trainer:
  max_epochs: 2

# @package _global_
# Adapt MiniLM to one forum without its labels. model=title_body and model=simcse swap the method.
defaults:
  - override /model: distillation
  - override /data: unlabelled

trainer:
  precision: auto
  max_epochs: 2

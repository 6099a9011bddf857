# @package _global_
# BERT-MAN as in Poerner & Schütze (2019): 13 BERTs, 24 forums, every candidate scored.
defaults:
  - override /model: man
  - override /data: multi_forum

model:
  shard_optimizer: true

trainer:
  max_epochs: 10

# @package _global_
defaults:
  - wikiqa_triggering_cpu
  - override /model/loss: narrow_triplet
  - override /data: selqa

data:
  triggering: false
  unanswerable: 0

# @package _global_
# Answer selection on SelQA as in Kumar et al. (2019).
defaults:
  - override /model: answer_selector
  - override /model/loss: narrow_triplet
  - override /data: selqa

trainer:
  max_epochs: 200

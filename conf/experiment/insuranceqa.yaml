# @package _global_
# Kumar et al. (2019) on InsuranceQA. `data=insuranceqa_v1` gives the first version.
defaults:
  - override /model: answer_selector
  - override /data: insuranceqa

trainer:
  max_epochs: 200

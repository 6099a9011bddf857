# @package _global_
# The triggering settings of Kumar et al. (2019), on WikiQA.
defaults:
  - selqa_triggering
  - override /data: wikiqa

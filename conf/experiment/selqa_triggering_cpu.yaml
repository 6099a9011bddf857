# @package _global_
defaults:
  - wikiqa_triggering_cpu
  - override /data: selqa

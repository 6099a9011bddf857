# @package _global_
# ADA as Poerner & Schütze (2019) ran it, which includes stopping on the target's test set.
defaults:
  - override /model: ada
  - override /data: forum_pair

data:
  stop_on: target_test
  # The paper takes its sources from CQADupStack only.
  auto_sources: [android, english, gaming, gis, mathematica, physics, programmers, stats, tex, unix,
                 webmasters, wordpress]

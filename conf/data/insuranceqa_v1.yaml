defaults:
  - insuranceqa

version: V1
test_split: test1  # or test2
pools: official

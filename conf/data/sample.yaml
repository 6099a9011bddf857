# Two tiny model-written forums that ship with the package. They show that a command works.
defaults:
  - forum_pair

root: ${sample:}
source: bicycles
target: houseplants
batch_size: 16
unlabelled: 16

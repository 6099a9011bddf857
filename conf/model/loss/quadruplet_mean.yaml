# The second term is averaged over all other questions of the batch.
defaults:
  - quadruplet

cross_margin: 0.1
every_question: true

# A pair of CQADupStack forums, in the original or the BEIR form.
defaults:
  - forum_pair

root: data/cqadupstack
target: android

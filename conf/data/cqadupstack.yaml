# One CQADupStack forum, original or BEIR. Its labels are split, unless you name another source.
defaults:
  - forum_pair

root: data/cqadupstack
target: android
source: ${.target}

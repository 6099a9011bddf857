# The label-free ranker behind `dupq`.
_target_: lightning_dupq.models.Finder
model: sentence-transformers/all-MiniLM-L6-v2  # or a checkpoint
fast: false
tune: false
fusion: null  # a file from `dupq learn-fusion`; null takes the shipped weights
without: []  # of encoder, words, characters, title_body, novelty, order
seed: ${seed}

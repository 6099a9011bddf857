_target_: lightning_dupq.data.UnlabelledForum
root: data  # one entry per forum, in any format
target: ???
candidates: all  # or earlier
batch_size: 32
neighbours: null  # true: batches of posts that share words; false: random; null: as the model needs
max_posts: 30000  # of a larger forum, an even spread is trained on
seed: ${seed}

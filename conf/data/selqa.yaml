_target_: lightning_dupq.data.SelQA
root: data/selqa
triggering: false
batch_size: 500
negatives: 0  # wrong answers from each question's own pool that join the batch
unanswerable: 0  # questions without a right answer that join it, for the quadruplet loss
seed: ${seed}

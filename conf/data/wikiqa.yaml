_target_: lightning_dupq.data.answers.WikiQA
root: data/wikiqa
triggering: false
batch_size: 500
negatives: 0  # wrong answers from each question's own pool that join the batch
seed: ${seed}

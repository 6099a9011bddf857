_target_: lightning_dupq.data.InsuranceQA
root: data/insuranceqa
version: V2
test_split: test
pools: random  # the right answers plus random ones; or official
pool_size: 500
small_dev: false  # draw dev pools from the dev answers only, which is quicker to encode
batch_size: 500
negatives: 0  # wrong answers from each question's own pool that join the batch
seed: ${seed}

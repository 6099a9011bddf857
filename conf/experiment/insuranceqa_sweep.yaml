# @package _global_
# The paper's grid. `dupq report` on its folder marks the setting that is best on dev.
defaults:
  - insuranceqa

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data.batch_size: 250,500,1000
      model.encoder.embedding_dim: 500,1000,2000

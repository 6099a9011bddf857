early_stopping:
  _target_: pytorch_lightning.callbacks.EarlyStopping
  monitor: val/figure  # the dev metric that chooses the checkpoint
  mode: max
  patience: 3  # validations without a gain
  min_delta: 0.0

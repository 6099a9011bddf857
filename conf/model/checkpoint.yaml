# @package _global_
model:
  _target_: lightning_dupq.models.load_checkpoint
  path: ???
fit: false

# Every GPU of each node. Start the same command on all nodes, or use torchrun or SLURM.
defaults:
  - default

accelerator: gpu
devices: auto
num_nodes: 1
precision: bf16-mixed
strategy:
  _target_: pytorch_lightning.strategies.DDPStrategy
  gradient_as_bucket_view: true  # saves a second copy of the gradients

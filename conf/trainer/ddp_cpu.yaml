defaults:
  - ddp

accelerator: cpu
devices: 2
precision: 32-true

# The learning rate is model.lr.
_target_: torch.optim.AdamW
_partial_: true
weight_decay: 0.01

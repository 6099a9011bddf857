# The learning rate is model.lr.
_target_: torch.optim.SGD
_partial_: true
momentum: 0.9
weight_decay: 0.0

# The learning rate is model.lr.
_target_: torch.optim.Adam
_partial_: true

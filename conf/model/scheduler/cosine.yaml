_target_: lightning_dupq.models.WarmupSchedule
decay: cosine
warmup: 0.1  # a share of the steps, or from 1 up a number of steps
steps: null  # null is the length of the run

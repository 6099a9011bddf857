# Needs the `wandb` extra.
_target_: lightning_dupq.loggers.wandb
save_dir: ${output_dir}
project: lightning_dupq
name: ${label}
offline: false  # true needs no account; upload later with `wandb sync`

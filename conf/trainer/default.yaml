_target_: pytorch_lightning.Trainer
accelerator: auto
devices: 1
precision: 32-true  # or bf16-mixed; auto takes that where the hardware has bfloat16
max_epochs: 50
max_steps: -1
check_val_every_n_epoch: 1
num_sanity_val_steps: 0
log_every_n_steps: 5
enable_model_summary: false
enable_progress_bar: true

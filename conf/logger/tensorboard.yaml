# Needs `pip install tensorboard`.
_target_: pytorch_lightning.loggers.TensorBoardLogger
save_dir: ${output_dir}
name: logs

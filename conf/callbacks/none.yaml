# Only our own callbacks, which save the checkpoints.

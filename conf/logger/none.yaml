# No training log.

# Needs the `mlflow` extra.
_target_: lightning_dupq.loggers.mlflow
save_dir: runs/mlflow  # holds mlflow.db, which all runs share
tracking_uri: ${oc.env:MLFLOW_TRACKING_URI,null}  # a server, in place of that database
experiment_name: lightning_dupq
run_name: ${label}

"""From a Hydra config to a finished run. The only package that knows Hydra."""

from lightning_dupq.experiment.configs import CONF, build, compose
from lightning_dupq.experiment.jobs import main, run_config

__all__ = ["CONF", "build", "compose", "main", "run_config"]

"""From a Hydra config to a finished run. The only module that knows Hydra."""

import logging
import subprocess
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, cast

import hydra
import torch
from hydra.core.hydra_config import HydraConfig
from hydra.errors import InstantiationException
from hydra.types import RunMode
from hydra.utils import instantiate
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue
from pytorch_lightning import seed_everything
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from lightning_dupq import SAMPLE, console, training
from lightning_dupq.errors import DupqError
from lightning_dupq.evaluation.results import describe_result, read_result

log = logging.getLogger("lightning_dupq.experiment")

_PACKAGE = Path(__file__).parent
# A wheel carries conf/ inside the package; a checkout keeps it at the top.
CONF = next(path for path in (_PACKAGE / "conf", _PACKAGE.parent / "conf") if path.is_dir())
# Overrides that say where a run goes, not what it is.
_BOOKKEEPING = (
    "seed",
    "label",
    "output_dir",
    "resume",
    "data.root",
    "logger",
    "trainer.enable_progress_bar",
)

OmegaConf.register_new_resolver("sample", lambda: str(SAMPLE), replace=True)
OmegaConf.register_new_resolver(
    "resumed_or", lambda resume, new: resume if isinstance(resume, str) else new, replace=True
)


def compose(overrides: list[str]) -> DictConfig:
    """The config that these command-line overrides give."""
    with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        return hydra.compose("config", overrides)


def run_config(
    config: DictConfig, folder: Path, overrides: Sequence[str] = ()
) -> dict[str, Any] | None:
    """Build everything that `config` names and run it, in this process."""
    # `dupq report` takes runs with one label for repeats of one setting.
    settings = [o for o in overrides if o.lstrip("+").partition("=")[0] not in _BOOKKEEPING]
    config.label, config.output_dir = config.label or " ".join(settings), str(folder)
    if config.resume and (folder / "config.yaml").exists():
        earlier = OmegaConf.load(folder / "config.yaml")
        config = _resumed(config, earlier, overrides)
        if (folder / "result.json").exists() and _plain(config.trainer) == earlier.trainer:
            log.info("%s is finished already.", folder)
            return read_result(folder)
    elif isinstance(config.resume, str):
        raise DupqError(f"{folder} is not a run folder. Give resume= an earlier run's output_dir.")
    seed_everything(config.seed, verbose=False)
    data, model = build(config.data), build(config.model)
    logger = build(config.logger) if config.get("logger") else False
    make_trainer = partial(build(config.trainer, _partial_=True), logger=logger)
    resume = bool(config.resume)
    return training.run(
        model, data, folder, make_trainer, fit=config.fit, resume=resume, config=_plain(config)
    )


def _resumed(config: DictConfig, earlier: Any, overrides: Sequence[str]) -> DictConfig:
    """The earlier run's config. Only the trainer and the data's place may change."""
    changes = [o.lstrip("+") for o in overrides if not o.startswith(("resume=", "output_dir="))]
    if all(change.startswith(("trainer.", "data.root=")) for change in changes):
        place = {"resume": True, "output_dir": config.output_dir}
        return cast(DictConfig, OmegaConf.merge(earlier, OmegaConf.from_dotlist(changes), place))
    if not any(Path(config.output_dir, name).exists() for name in ("last.ckpt", "result.json")):
        return config  # it failed before it had anything to keep
    for key in ("model", "data"):
        ours, theirs = (_plain(side[key]) | {"root": None} for side in (config, earlier))
        if differing := [name for name in ours | theirs if ours.get(name) != theirs.get(name)]:
            raise DupqError(
                f"{config.output_dir} holds a run with another {key}.{differing[0]}. "
                "Resume it with resume=FOLDER alone, or start anew in another output_dir."
            )
    return config


def _plain(config: DictConfig) -> Any:
    return OmegaConf.to_container(config, resolve=True)


def build(config: DictConfig, **overrides: Any) -> Any:
    try:
        return instantiate(config, _convert_="all", **overrides)
    except MissingMandatoryValue as error:
        raise DupqError(f"{error.full_key} has no value. Add {error.full_key}=...") from error
    except InstantiationException as error:
        if isinstance(error.__cause__, DupqError):
            raise error.__cause__ from None
        raise DupqError(f"{error}\nCheck that part of the config.") from error


def _uses_several_processes(trainer: DictConfig) -> bool:
    devices = trainer.get("devices", "auto")
    return "ddp" in str(trainer.get("strategy")).lower() or (
        torch.cuda.device_count() > 1 if devices == "auto" else devices != 1
    )


def _job(config: DictConfig) -> bool:
    """Run one Hydra job and say whether it succeeded."""
    job = HydraConfig.get()
    folder, overrides = Path(job.runtime.output_dir), list(job.overrides.task)
    if job.mode == RunMode.MULTIRUN and _uses_several_processes(config.trainer):
        # Lightning starts its ranks by repeating this process's command line, `-m` included,
        # and only once per process. So each job gets a process and a command line of its own.
        folders = [
            source.path
            for source in job.runtime.config_sources
            if source.provider == "command-line"
        ]
        command = [sys.executable, "-m", "lightning_dupq.experiment"]
        command += [f"--config-dir={path}" for path in folders]
        command += [*overrides, "hydra.mode=RUN", f"output_dir='{folder}'"]
        return subprocess.run(command, check=False).returncode == 0
    try:
        result = run_config(config, folder, overrides)
    except (DupqError, OSError, MisconfigurationException) as error:
        console.print_error(error)
        return False
    if result is not None:
        print(f"{describe_result(result)}\nSaved in {folder}")
    return True


def main() -> None:
    succeeded = []

    @hydra.main(config_path=str(CONF), config_name="config", version_base="1.3")
    def job(config: DictConfig) -> None:
        succeeded.append(_job(config))  # one failed job does not stop a sweep

    with console.command():
        job()
    if not all(succeeded):
        sys.exit(1)


if __name__ == "__main__":
    main()

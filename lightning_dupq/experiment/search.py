"""What a hyperparameter search says when it ends."""

import sys
import time
from pathlib import Path
from typing import Any

from hydra.experimental.callback import Callback
from omegaconf import DictConfig

from lightning_dupq.experiment.jobs import ERROR_FILE


class SearchSummary(Callback):
    """Prints the best trial, and exits with status 1 if the sweeper let a failed one pass."""

    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        self._started = time.time()

    def on_multirun_end(self, config: DictConfig, **_: Any) -> None:
        folder = Path(config.hydra.sweep.dir)
        best = folder / "optimization_results.yaml"
        print(f"\n{best.read_text(encoding='utf-8')}Saved in {best}")
        errors = folder.rglob(ERROR_FILE)
        if failed := [str(path) for path in errors if path.stat().st_mtime >= self._started]:
            sys.exit(f"error: Some trials failed. See {', '.join(sorted(failed))}.")

"""Load run folders, and group the runs that differ only in their seed."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from lightning_dupq.errors import DupqError
from lightning_dupq.evaluation.results import read_result


@dataclass(frozen=True)
class Run:
    folder: Path
    result: dict[str, Any]

    @cached_property
    def _per_query(self) -> dict[str, Any]:
        return read_result(self.folder, "per_query.json")["tasks"]

    def per_query(self, figure: str, task: str | None = None) -> np.ndarray:
        """One value per query, of one task or of all; NaN where a query has none."""
        tasks = [task] if task else sorted(self._per_query)
        return np.concatenate([np.array(self._per_query[t][figure], float) for t in tasks])

    @property
    def test_set(self) -> tuple[tuple[str, str], ...]:
        return tuple(sorted((name, t["fingerprint"]) for name, t in self.result["tasks"].items()))


@dataclass(frozen=True)
class Group:
    """The runs of one setting on one test set."""

    label: str
    runs: Sequence[Run]

    @property
    def first(self) -> Run:
        return self.runs[0]

    def values(self, metric: str, split: str = "metrics") -> list[float]:
        return [run.result[split][metric] for run in self.runs if metric in run.result[split]]


def load_groups(folders: Iterable[str | Path]) -> list[Group]:
    """Every run in or below these folders, in the order given."""
    runs: dict[Path, Run] = {}
    for folder in map(Path, folders):
        paths = sorted(folder.rglob("result.json"))
        if not paths:
            raise DupqError(f"{folder} holds no result.json. Give the folder of a finished run.")
        runs |= {path.resolve(): Run(path.parent, read_result(path.parent)) for path in paths}
    grouped = defaultdict(list)
    for run in runs.values():
        grouped[run.result.get("label", run.result["model"]), run.test_set].append(run)
    # What all labels share tells the runs nothing apart.
    words = [label.split() for label, _ in grouped]
    common = set.intersection(*map(set, words))
    return [
        Group(" ".join(word for word in label if word not in common) or " ".join(label), members)
        for label, members in zip(words, grouped.values(), strict=True)
    ]

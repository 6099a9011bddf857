"""The finder's MAP under `earlier`, each forum scored by a fusion that was not learned on it.

python -m benchmarks.finder_quality OUT [FORUM...] prints the tables of docs/results.md, and leaves
each development forum's leave-one-out fusion in OUT for `dupq evaluate --fusion`. The other
forums are large, and are encoded in int8 for the finder and for MiniLM alike.
"""

import sys
from pathlib import Path

import numpy as np
import torch

from benchmarks.common import DATA
from lightning_dupq import MINILM
from lightning_dupq.escaping import markdown_table
from lightning_dupq.evaluation import evaluate
from lightning_dupq.evaluation.metrics import RankingMetrics
from lightning_dupq.formats import read_forum
from lightning_dupq.models import BM25, MVDASE, Finder
from lightning_dupq.models.finder.catalogue import VIEWS
from lightning_dupq.models.finder.fusion import Examples, Fusion, fit_weights
from lightning_dupq.reports.statistics import mean_interval

DEVELOPMENT = ["jquery", "jqueryui", "cs", "travel", "onstartups"]


class EncoderAlone:
    def __init__(self, catalogue):
        self.vectors = torch.from_numpy(catalogue.similarities["encoder"].rows)

    def scorer(self, task):
        return lambda rows: self.vectors[[task.selves[row] for row in rows]] @ self.vectors.T


class EncodedMVDASE(MVDASE):
    """On the vectors that the catalogue has already."""

    def __init__(self, catalogue):
        super().__init__()
        self.rows = catalogue.similarities["encoder"].rows

    def _encoded(self, name, task):
        return np.concatenate([self.rows, self.rows[list(task.selves)]])


def average_precisions(catalogue, task, weight_sets):
    """Per-query AP for several sets of weights, from one pass over the features."""
    metrics = [RankingMetrics(len(task.queries)) for _ in weight_sets]
    for rows in np.array_split(np.arange(len(task.queries)), 1 + len(task.queries) // 16):
        own = [task.selves[row] for row in rows]
        features = dict(catalogue.features(catalogue.take(own), own))
        table = np.stack(list(features.values()), axis=-1)
        weights = np.array([[w.get(name, 0) for w in weight_sets] for name in features], "f4")
        scores = np.where(task.allowed(rows)[..., None], table @ weights, -np.inf)
        for metric, block in zip(metrics, torch.from_numpy(scores).unbind(-1), strict=True):
            metric.update(block, [task.relevant[row] for row in rows], rows.tolist())
    return [metric.per_query()["map"] for metric in metrics]


def main(out, scored):
    names = dict.fromkeys([*DEVELOPMENT, *scored])
    forums = {name: read_forum(DATA / "forums" / name) for name in names}
    catalogues = {
        name: Finder(fast=name not in DEVELOPMENT).fit(forum.questions, cache=True)
        for name, forum in forums.items()
    }
    examples = {n: Examples.collect(catalogues[n], forums[n].task()) for n in DEVELOPMENT}
    Fusion.learn(list(examples.values()), MINILM).save(out / "all.json")
    rows, ablations = [], []
    for name in scored:
        others = [examples[other] for other in DEVELOPMENT if other != name]
        fusion, catalogue, task = (
            Fusion.learn(others, MINILM),
            catalogues[name],
            forums[name].task("earlier"),
        )
        fusion.save(out / f"without-{name}.json")
        absent = set(VIEWS) - set(catalogue.views)
        refits = [fit_weights(others, absent | {view}) for view in catalogue.views]
        ours, *reduced = average_precisions(
            catalogue, task, [fusion.weights(catalogue.views), *refits]
        )
        peers = BM25(), EncodedMVDASE(catalogue), EncoderAlone(catalogue)
        bm25, mv_dase, minilm = (evaluate(peer, task, 1).per_query["map"] for peer in peers)
        interval = "{:+.3f} to {:+.3f}".format(*mean_interval(ours - minilm))
        means = [f"{values.mean():.3f}" for values in (bm25, mv_dase, minilm, ours)]
        rows.append([name, str(len(ours)), *means, f"{ours.mean() / minilm.mean():.2f}", interval])
        losses = {
            v: f"{(r - ours).mean():+.3f}" for v, r in zip(catalogue.views, reduced, strict=True)
        }
        ablations.append([name, *(losses.get(view, "dropped") for view in VIEWS)])
    header = ["forum", "queries", "BM25", "MV-DASE", "MiniLM", "finder", "ratio", "difference, 95%"]
    print(markdown_table(header, rows), markdown_table(["without", *VIEWS], ablations), sep="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or [*DEVELOPMENT, "titanium", "zend", "cooking"])

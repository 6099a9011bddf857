"""Intervals and paired tests over queries."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from lightning_dupq.reports.runs import Group

_RESAMPLES = 4999
COMPARISON_HEADER = ("95% interval", "p (paired)", "p (Holm)")


class Comparison(NamedTuple):
    """A difference between two settings, its 95% interval, and its two-sided p-value."""

    difference: float
    low: float
    high: float
    p_value: float  # never below 2 / (resamples + 1)


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's (1979) correction. Rejecting those below a level keeps any false claim that rare."""
    order = np.argsort(p_values)
    stepped = np.asarray(p_values, float)[order] * np.arange(len(order), 0, -1)
    return np.maximum.accumulate(stepped).clip(max=1)[np.argsort(order)].tolist()


def comparison_cells(comparison: Comparison, holm_p: float) -> list[str]:
    """The difference, then the cells under `COMPARISON_HEADER`."""
    difference, low, high, p_value = comparison
    return [f"{difference:+.3f}", f"{low:+.3f} to {high:+.3f}", f"{p_value:.4f}", f"{holm_p:.4f}"]


def mean_interval(values: np.ndarray) -> tuple[float, float]:
    """The 95% bootstrap interval of the mean."""
    return _interval(lambda rows: values[rows].mean(-1), len(values))


def headline_metric(group: Group) -> str:
    """The metric that these runs are judged by."""
    return "f1" if group.values("f1") else group.first.result.get("dev_monitor", "map")


def compare(baseline: Group, other: Group, metric: str) -> Comparison:
    """`other` minus `baseline`, with seeds averaged per query and queries resampled in pairs."""
    first, second = (_ratio_terms(group, metric) for group in (baseline, other))
    table, count = np.concatenate([first, second], axis=1), first.shape[1]

    def figure(rows: np.ndarray) -> np.ndarray:
        return table[0][rows].sum(-1) / np.maximum(table[1][rows].sum(-1), 1e-12)

    def difference(ours: np.ndarray, theirs: np.ndarray, axis: int = -1) -> np.ndarray:
        return figure(ours) - figure(theirs)

    rows = np.arange(count)
    low, high = _interval(lambda sample: difference(sample + count, sample), count)
    p_value = 1.0
    if count > 1:
        p_value = stats.permutation_test(
            (rows + count, rows),
            difference,
            permutation_type="samples",
            n_resamples=_RESAMPLES,
            batch=200,
            rng=0,
        ).pvalue
    return Comparison(float(difference(rows + count, rows)), low, high, float(p_value))


def _ratio_terms(group: Group, metric: str) -> np.ndarray:
    """[2, queries]: each metric is a sum of numerators over a sum of denominators."""
    terms = []
    for run in group.runs:
        if metric in ("precision", "recall", "f1"):
            right = run.per_query("p@1")
            answered = run.per_query("top_score") >= run.result["threshold"]
            answerable = ~np.isnan(right)
            counted = {
                "precision": answered,
                "recall": answerable,
                "f1": answered / 2 + answerable / 2,
            }
            terms.append([1.0 * (answered & (right == 1)), 1.0 * counted[metric]])
        else:
            # Every task weighs the same, as in the macro-average.
            tasks = [run.per_query(metric, name) for name, _ in run.test_set]
            weights = np.concatenate([~np.isnan(t) / max(1, np.isfinite(t).sum()) for t in tasks])
            terms.append([np.nan_to_num(np.concatenate(tasks)) * weights, weights])
    return np.mean(terms, axis=0)


def _interval(statistic: Callable[[np.ndarray], np.ndarray], count: int) -> tuple[float, float]:
    if count < 2:
        return float("nan"), float("nan")
    interval = stats.bootstrap(
        (np.arange(count),),
        lambda rows, axis: statistic(rows.astype(int)),
        n_resamples=_RESAMPLES,
        batch=200,
        method="percentile",
        rng=0,
    ).confidence_interval
    return float(interval.low), float(interval.high)

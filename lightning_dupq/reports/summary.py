"""`dupq report`: means over seeds, paired comparisons, and the winner on dev."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations
from pathlib import Path

import numpy as np

from lightning_dupq.escaping import markdown_table
from lightning_dupq.reports import figures
from lightning_dupq.reports.runs import Group, load_groups
from lightning_dupq.reports.statistics import compare, headline_metric
from lightning_dupq.storage import write_text

_ALL_PAIRS_UP_TO = 5  # settings; with more, each is compared with the first only


def report(folders: Iterable[str | Path], out: Path | None = None) -> str:
    """The report as Markdown. With `out`, it is saved there, with figures for triggering runs."""
    groups = load_groups(folders)
    by_test_set = defaultdict(list)
    for group in groups:
        by_test_set[group.first.test_set].append(group)
    text = "\n".join(_section(members) for members in by_test_set.values())
    if out is not None:
        text += "".join(f"\n![]({path.name})\n" for path in figures.draw_triggering(groups, out))
        write_text(out / "report.md", text)
    return text


def _section(groups: Sequence[Group]) -> str:
    metrics = list(dict.fromkeys(name for g in groups for name in g.first.result["metrics"]))
    headline = headline_metric(groups[0])
    on_dev = [group for group in groups if group.values(headline, "dev_metrics")]
    winner = max(on_dev, key=lambda g: np.mean(g.values(headline, "dev_metrics")), default=None)
    tasks = ", ".join(name for name, _ in groups[0].first.test_set)
    rows = [
        [
            group.label + " (best on dev)" * (group is winner and len(on_dev) > 1),
            str(len(group.runs)),
            _spread(group.values(headline, "dev_metrics")),
            *(_spread(group.values(metric)) for metric in metrics),
        ]
        for group in groups
    ]
    text = markdown_table([tasks, "runs", f"dev {headline}", *metrics], rows)
    scored = [group for group in groups if group.values(headline)]
    pairs = list(combinations(scored, 2))
    if len(scored) > _ALL_PAIRS_UP_TO:
        pairs = pairs[: len(scored) - 1]
    if pairs:
        header = ["run", "against", f"{headline} difference", "95% interval", "p (paired)"]
        text += "\n" + markdown_table(header, (_comparison(*pair, headline) for pair in pairs))
    return text


def _comparison(baseline: Group, other: Group, metric: str) -> list[str]:
    difference, low, high, p_value = compare(baseline, other, metric)
    interval = f"{low:+.3f} to {high:+.3f}"
    return [other.label, baseline.label, f"{difference:+.3f}", interval, f"{p_value:.4f}"]


def _spread(values: Sequence[float]) -> str:
    """The mean and the standard deviation over seeds."""
    if len(values) < 2:
        return f"{values[0]:.3f}" if values else "-"
    return f"{np.mean(values):.3f} ± {np.std(values, ddof=1):.3f}"

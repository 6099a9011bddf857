"""Choose which of a catalogue's past posts to learn from, and when to learn again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from lightning_dupq.retrieval.examples import Example, Examples, stride
from lightning_dupq.retrieval.groups import NO_LINKS, Groups
from lightning_dupq.retrieval.history import known_from, rank_as_posted
from lightning_dupq.retrieval.ranker import Ranker
from lightning_dupq.retrieval.timeline import Timeline

_MIN_NEW_LABELS, _GROWTH = 3, 0.1
# With fewer links than this, the tracker is taken not to record its duplicates, so that a post
# without a link is no evidence of anything.
_LINKS_THAT_COUNT = 20
_LINKED_POSTS, _OTHER_POSTS = 1000, 2000
_POSTS_TIMES_QUERIES = 10**8  # a huge index learns from fewer posts, to keep the time in bounds


def is_due(labels: int, learned_from: int) -> bool:
    """Whether the links and verdicts have changed enough in number to learn again."""
    return abs(labels - learned_from) >= max(_MIN_NEW_LABELS, _GROWTH * learned_from)


@dataclass(frozen=True)
class Labels:
    """What is known about a catalogue's duplicates. Each array is [pairs, 2], as rows.

    Attributes:
        groups: From all links, those of verdicts included.
        tracker_links: How many of them the tracker gave.
        judged: The pairs that have a verdict, of either kind.
    """

    groups: Groups
    tracker_links: int
    judged: np.ndarray


def examples_from_history(ranker: Ranker, labels: Labels) -> Examples | None:
    """Rank past posts as they were posted. None if there is none to learn from."""
    timeline, links = ranker.catalogue.timeline, labels.groups.links

    def look_up(positions: Sequence[int]) -> list[Example]:
        ranked = rank_as_posted(ranker, positions, links, known_from(links, timeline))
        return [Example.of(row, scored) for row, _, scored in ranked]

    return choose_examples(timeline, len(timeline.order), labels, look_up)


def choose_examples(
    timeline: Timeline,
    posts: int,
    labels: Labels,
    look_up: Callable[[Sequence[int]], Sequence[Example]],
) -> Examples | None:
    """The latest linked or judged posts, and a sample of the others from the same time.

    Args:
        timeline: Of the catalogue.
        posts: How many of its posts have arrived.
        labels: What is known by now.
        look_up: Gives the examples for the posts at some ascending positions.
    """
    share = min(1, _POSTS_TIMES_QUERIES / (posts * (_LINKED_POSTS + _OTHER_POSTS)))
    pairs = np.concatenate([labels.groups.links, labels.judged, NO_LINKS])
    everyone = np.unique(timeline.positions[pairs].max(1, initial=0))
    known = everyone[-max(1, int(share * _LINKED_POSTS)) :]
    weights = dict.fromkeys(known.tolist(), 1)
    if trusted := labels.tracker_links >= _LINKS_THAT_COUNT:
        step = stride(posts, int(share * _OTHER_POSTS))
        start = 0 if len(known) == len(everyone) else known[0]
        weights = {p: step for p in range(0, posts, step) if p >= start} | weights
    examples = [example for example in look_up(sorted(weights)) if len(example.rows)]
    if not examples:
        return None
    if trusted:
        counts: list[float | np.ndarray] = [weights[timeline.positions[e.query]] for e in examples]
    else:
        counts = [_has_verdict(example, labels) for example in examples]
    return Examples.stack(examples, labels.groups, counts)


def _has_verdict(example: Example, labels: Labels) -> np.ndarray:
    others = labels.judged[(labels.judged == example.query).any(1)].ravel()
    return np.isin(labels.groups.label[example.rows], labels.groups.label[others])

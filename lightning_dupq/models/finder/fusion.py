"""The weights that add a catalogue's features up, and how they are learned from labelled forums."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import combinations
from pathlib import Path
from typing import TypedDict

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp

from lightning_dupq.corpus import RankingTask
from lightning_dupq.errors import DupqError
from lightning_dupq.models.finder.catalogue import TEXT_VIEWS, VIEWS, Catalogue, view_of
from lightning_dupq.progress import progress
from lightning_dupq.storage import read_versioned_json, write_json

FUSION_FORMAT = 1
SHIPPED = Path(__file__).with_name("fusion.json")
_OPTIONAL_VIEWS = ("title_body", "novelty", "order")
_NEAREST, _RANDOM = 200, 100
_L2 = 1e-4


@dataclass(frozen=True)
class Examples:
    """One forum's queries, each with its originals, its nearest posts and some random ones."""

    forum: str
    features: Mapping[str, np.ndarray]  # [queries, shortlist] each
    targets: np.ndarray  # the same shape; a row sums to 1
    log_counts: np.ndarray  # the same shape: how many posts an entry stands for

    @classmethod
    def collect(cls, catalogue: Catalogue, task: RankingTask) -> "Examples":
        rng, picked, targets, counts = np.random.default_rng(0), [], [], []
        width = min(_NEAREST + _RANDOM, len(catalogue.posts) - 1)
        nearest = min(_NEAREST, width)
        others = len(catalogue.posts) - 1 - nearest
        for start in progress(range(0, len(task.queries), 64), f"Ranking {task.name}"):
            positions = list(task.selves or ())[start : start + 64]
            features = dict(catalogue.features(catalogue.take(positions), positions))
            closeness = np.sum([features[view] for view in catalogue.similarities], axis=0)
            for line, own in enumerate(positions):
                relevant = list(task.relevant[start + line])
                closeness[line, relevant], closeness[line, own] = np.inf, -np.inf
                order = np.argpartition(-closeness[line], [nearest - 1, len(catalogue.posts) - 1])
                drawn = rng.choice(order[nearest:-1], width - nearest, replace=False)
                columns = np.concatenate([order[:nearest], drawn])
                picked.append({name: values[line, columns] for name, values in features.items()})
                right = np.isin(columns, relevant)
                targets.append(right / right.sum())
                counts.append([1] * nearest + [others / max(len(drawn), 1)] * len(drawn))
        absent = np.zeros(width, "f4")  # the last post has no later ones
        stacked = {name: np.stack([row.get(name, absent) for row in picked]) for name in picked[0]}
        return cls(task.name, stacked, np.array(targets, "f4"), np.log(counts, dtype="f4"))


def fit_weights(forums: Sequence[Examples], without: Collection[str] = ()) -> dict[str, float]:
    """Maximise the softmax likelihood of the originals among all posts.

    A forum weighs as the root of its queries: large ones say more, without drowning the small.
    """
    names = sorted({n for forum in forums for n in forum.features if view_of(n) not in without})
    tables = [
        np.stack([f.features.get(name, np.zeros_like(f.targets)) for name in names], axis=-1)
        for f in forums
    ]
    total = sum(len(forum.targets) ** 0.5 for forum in forums)
    scales = (
        np.mean([table.std((0, 1)) for table in tables], axis=0) + 1e-6
    )  # for quick convergence

    def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = _L2 * scaled @ scaled, 2 * _L2 * scaled
        for forum, table in zip(forums, tables, strict=True):
            flat, share = table.reshape(-1, len(names)), len(table) ** -0.5 / total
            scores = (flat @ (scaled / scales).astype("f4")).reshape(forum.targets.shape)
            log_chances = scores + forum.log_counts
            log_chances -= logsumexp(log_chances, axis=1, keepdims=True)
            value -= share * (forum.targets * log_chances).sum(dtype=float)
            gradient += share * ((np.exp(log_chances) - forum.targets).ravel() @ flat) / scales
        return value, gradient

    # Being alike, or new, must never count against a post.
    bounds = [(0 if name in VIEWS else None, None) for name in names]
    fitted = minimize(loss, np.zeros(len(names)), jac=True, bounds=bounds, tol=1e-6).x / scales
    return {name: round(float(weight), 3) for name, weight in zip(names, fitted, strict=True)}


class WeightSet(TypedDict):
    without: list[str]
    weights: dict[str, float]


@dataclass(frozen=True)
class Fusion:
    """One set of weights for each combination of views that can drop out."""

    learned_on: list[str]
    encoder: str
    weight_sets: list[WeightSet]

    @classmethod
    def learn(cls, forums: Sequence[Examples], encoder: str) -> "Fusion":
        sizes = range(len(_OPTIONAL_VIEWS) + 1)
        dropped = [list(views) for size in sizes for views in combinations(_OPTIONAL_VIEWS, size)]
        weight_sets = [WeightSet(without=d, weights=fit_weights(forums, d)) for d in dropped]
        return cls([forum.forum for forum in forums], encoder, weight_sets)

    def weights(self, views: Collection[str]) -> dict[str, float]:
        """Scaled so that the text views' weights sum to 1: a score reads like a cosine."""
        # By the file's own lists, so that it still serves when a later release adds a view.
        usable = (entry for entry in self.weight_sets if not set(entry["without"]) & set(views))
        weights = max(usable, key=lambda entry: len(entry["without"]))["weights"]
        kept = {name: weight for name, weight in weights.items() if view_of(name) in views}
        text = sum(w for name, w in kept.items() if name in TEXT_VIEWS)
        return {name: weight / (abs(text) or 1) for name, weight in kept.items()}

    def save(self, path: Path) -> None:
        write_json(path, {"format_version": FUSION_FORMAT, **asdict(self)})

    @classmethod
    def load(cls, path: str | Path) -> "Fusion":
        fix = "Make one with `dupq learn-fusion`."
        content = read_versioned_json(Path(path), FUSION_FORMAT, fix)
        try:
            fusion = cls(content["learned_on"], content["encoder"], content["weight_sets"])
            fusion.weights(VIEWS)
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise DupqError(f"{path} holds no fusion weights. {fix}") from error
        return fusion

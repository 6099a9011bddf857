"""A tracker's life: index its older half, then query and add the newer half in posting order.

python -m benchmarks.finder_live FORUM FUSION_FILE
"""

import sys

import numpy as np
import torch

from benchmarks.common import DATA
from lightning_dupq.evaluation import evaluate
from lightning_dupq.evaluation.metrics import RankingMetrics
from lightning_dupq.formats import read_forum
from lightning_dupq.models import Finder, Pretrained
from lightning_dupq.nn.encoders.encoding import cached_vectors
from lightning_dupq.reports.statistics import mean_interval
from lightning_dupq.search import Index

forum, finder = read_forum(DATA / "forums" / sys.argv[1]), Finder(fusion=sys.argv[2])
posts, task = forum.questions, forum.task("earlier")
# A post's pretrained vector depends on no other post, so cached ones leak nothing.
encoder = finder.networks.encoder
vectors = dict(zip((post.text for post in posts), cached_vectors(encoder, posts), strict=True))
encode = encoder.embed
encoder.embed = lambda some: torch.stack(
    [vectors[p.text] if p.text in vectors else encode([p])[0] for p in some]
)

index = Index.build(posts[: len(posts) // 2], finder)
rows = [row for row, position in enumerate(task.selves) if position >= len(index)]
columns, metric = {post.id: n for n, post in enumerate(posts)}, RankingMetrics(len(task.queries))
for row in rows:
    index.add(posts[len(index) : task.selves[row]])
    scores = np.full((1, len(posts)), -np.inf, np.float32)
    for post, score in index.search(task.queries[row].text, k=len(index)):
        scores[0, columns[post.id]] = score
    metric.update(torch.from_numpy(scores), [task.relevant[row]], [row])
ours, minilm = (
    metric.per_query()["map"][rows],
    evaluate(Pretrained(), task, 1).per_query["map"][rows],
)
print(f"{len(rows)} queries: finder {ours.mean():.3f}, MiniLM {minilm.mean():.3f}")
print("difference {:+.3f} to {:+.3f}".format(*mean_interval(ours - minilm)))

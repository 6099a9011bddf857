"""The speed and memory of evaluation."""

import torch
from torchmetrics.retrieval import RetrievalMAP

from benchmarks.common import compare, in_new_process, peak_gb, seconds
from lightning_dupq.corpus import Question, RankingTask
from lightning_dupq.evaluation import evaluate
from lightning_dupq.evaluation.metrics import RankingMetrics


def speed():
    """500 queries x 20,000 candidates; our five metrics against the peer's one"""
    torch.manual_seed(0)
    scores = torch.randperm(500 * 20_000).view(500, -1) + 1.0  # no ties, and positive for the peer
    relevant = torch.randint(20_000, (500, 2))
    target = torch.zeros_like(scores, dtype=torch.bool).scatter(1, relevant, True)
    indexes = torch.arange(500)[:, None].expand_as(scores)

    def peer():
        metric = RetrievalMAP()
        metric.update(scores, target, indexes)
        return metric.compute().item()

    def ours():
        metric = RankingMetrics(500)
        metric.update(scores, relevant.tolist(), range(500))
        return metric.compute()["map"].item()

    torch.testing.assert_close(ours(), peer(), rtol=1e-4, atol=0)
    compare("RetrievalMAP", peer, ours, target=20, repeats=3)


class RandomVectors:
    def scorer(self, task):
        vectors = torch.randn(len(task.candidates), 384)
        return lambda rows: vectors[rows] @ vectors.T


def _score_a_large_forum():
    posts = [Question(str(n), "") for n in range(70_000)]
    task = RankingTask("large", posts[:3000], posts, [[n + 3000] for n in range(3000)])
    return seconds(lambda: evaluate(RandomVectors(), task)), peak_gb()


def memory():
    """3,000 queries x 70,000 candidates, 384-d, keeping the top 1,000"""
    print("  {:.1f} s, peak {:.2f} GB (target 2 GB)".format(*in_new_process(_score_a_large_forum)))

"""The one evaluation path: ranking and triggering metrics, and TREC files."""

from lightning_dupq.evaluation.metrics import RankingMetrics
from lightning_dupq.evaluation.ranking import Evaluation, Ranker, Scorer, evaluate

__all__ = ["Evaluation", "Ranker", "RankingMetrics", "Scorer", "evaluate"]

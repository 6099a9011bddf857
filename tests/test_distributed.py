import json

import pytest
import torch
from torch.testing import assert_close

from lightning_dupq.models import load_checkpoint
from lightning_dupq.training import run
from tests import builders, two_ranks
from tests.builders import make_forum, python, quiet_trainer, weights


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = builders.write_answer_sets(tmp_path_factory.mktemp("ddp"))
    builders.write_tiny_bert(root / "bert")
    builders.write_tiny_bert(root / "bert-without-dropout", dropout=0)
    for seed, name in enumerate(two_ranks.FORUMS):
        builders.write_folder(root / "forums", make_forum(name, 16, 5, seed))  # five queries
    python("-m", "tests.two_ranks", root)
    return root


def test_two_ranks_give_the_gradients_of_one(root):
    alone = two_ranks.selector_gradients(root)
    assert sum(gradient.abs().sum() for gradient in alone.values()) > 0
    for rank in (0, 1):
        assert_close(torch.load(root / f"rank{rank}.pt")["gradients"], alone)


def test_13_encoders_train_to_equal_weights_on_both_ranks(root):
    first, second = (torch.load(root / f"rank{rank}.pt")["weights"] for rank in (0, 1))
    assert_close(first, second, atol=0, rtol=0)
    top = [value for name, value in first.items() if name.endswith("layer.1.output.dense.weight")]
    assert len({value.sum().item() for value in top}) == 13
    assert sum(name.endswith("word_embeddings.weight") for name in first) == 1


def test_a_resumed_run_equals_an_uninterrupted_one(root):
    assert_close(weights(root / "parts/last.ckpt"), weights(root / "whole/last.ckpt"))


def test_one_rank_scores_a_checkpoint_as_two_do(root, tmp_path):
    model = load_checkpoint(root / "whole/best.ckpt")
    alone = run(model, two_ranks.forums(root), tmp_path, quiet_trainer, fit=False)
    assert alone["tasks"] == json.loads((root / "whole/result.json").read_text())["tasks"]


def test_a_multirun_gives_one_result_per_job(tmp_path):
    overrides = ["experiment=demo", "trainer=ddp_cpu", "trainer.max_epochs=1", "seed=0,1"]
    python("train.py", "-m", *overrides, "model.encoder.vectors.epochs=1", f"output_dir={tmp_path}")
    results = [json.loads(path.read_text()) for path in tmp_path.rglob("result.json")]
    assert sorted(result["seed"] for result in results) == [0, 1]

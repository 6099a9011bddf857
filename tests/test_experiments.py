"""Every shipped experiment composes, and every small one takes a step."""

import pytest

from lightning_dupq import console, demo
from lightning_dupq.experiment import CONF, build, compose
from tests.builders import small_overrides, train

EXPERIMENTS = sorted(path.stem for path in (CONF / "experiment").glob("*.yaml"))


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_it_builds_without_data_or_weights_and_has_a_small_twin(name):
    config = compose([f"experiment={name}", *["pair=chess"] * name.startswith("ada")])
    assert build(config.model).encoder is not None
    assert build(config.data).batch_size > 1
    assert name == "demo" or name.endswith("_cpu") or f"{name}_cpu" in EXPERIMENTS


@pytest.mark.parametrize("name", [name for name in EXPERIMENTS if name.endswith("_cpu")])
def test_it_takes_a_step(name, small_data, tiny_bert, tmp_path):
    result = train(tmp_path, *small_overrides(name, small_data, tiny_bert), "trainer.max_steps=1")
    assert result["steps"] == 1
    assert 0 < result["metrics"]["map"] <= 1
    assert result["protocol"]["checkpoint_chosen_by"] != "target_test"


@pytest.mark.parametrize(
    "model",
    [
        "model=pretrained model.name={}",
        "model=mv_dase model.encoders=[{}]",
        "model=finder model.model={}",
    ],
)
def test_label_free_rankers_beat_chance(model, tiny_bert, tmp_path):
    assert train(tmp_path, *model.format(tiny_bert).split())["metrics"]["map"] > 0.25  # chance: .11


def test_the_demo(capsys, monkeypatch, caplog):
    monkeypatch.setattr(console, "start", lambda: None)  # it would outlast this test
    with caplog.at_level("WARNING", "lightning_dupq"):
        demo.main()
    output = capsys.readouterr().out
    assert all(part in output for part in ("ADA ", "BM25 ", "Query: ", "model-written"))

import csv
import subprocess
import sys
from pathlib import Path

import pytest

from lightning_dupq import reproduce as reproduce_module
from lightning_dupq.errors import DupqError
from lightning_dupq.experiment import compose
from lightning_dupq.reports.table10 import write_table
from lightning_dupq.reproduce import Plan, _settle_overrides, make_plan, protocol_note
from tests import builders
from tests.builders import REPOSITORY, make_forum

PAPER = compose(["experiment=bert_man"]).data


@pytest.fixture(scope="module")
def reproduce(tmp_path_factory, tiny_bert):
    root = tmp_path_factory.mktemp("table10")
    for seed, name in enumerate(PAPER.sources):
        builders.write_cqadupstack(root / "data/cqadupstack", make_forum(name, 12, 4, seed))
    for seed, name in enumerate(PAPER.targets):
        builders.write_lowresource(root / "data/lowresource", make_forum(name, 10, 3, 12 + seed))
    vectors = [f"{word} {n % 7} {n % 5} {n % 3}" for n, word in enumerate(builders.WORDS)]
    glove = builders.write_lines(root / "glove.txt", vectors)
    command = [
        *("make", "--old-file=install", "reproduce-table10", f"BIN={Path(sys.executable).parent}"),
        f"DATA={root / 'data'}",
        f"OUT={root / 'out'}",
        "ADA=trainer.max_epochs=1 data.unlabelled=2 model.encoder.embedding_dim=3 "
        f"model/encoder/vectors=file model.encoder.vectors.path={glove}",
        f"MAN=trainer.max_epochs=1 data.steps_per_epoch=1 model.encoder.name={tiny_bert}",
    ]

    def call():
        done = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return root / "out"

    return call


def test_all_twelve_columns_then_nothing_more_to_train(reproduce, tmp_path):
    out = reproduce()
    rows = list(csv.DictReader((out / "table10.csv").read_text().splitlines()))
    assert [(row["model"], row["forum"]) for row in rows] == [
        (model, forum) for model in ("BM25", "ADA", "BERT-MAN") for forum in PAPER.targets
    ]
    assert all(
        0 < float(r["low"]) <= float(r["map"]) + 1e-9 <= float(r["high"]) + 2e-9 for r in rows
    )
    assert "| 0.195 |" in (out / "table10.md").read_text()
    assert '"target_test"' in (out / "ada/law/result.json").read_text()
    assert '"programmers"' in (out / "ada/law/result.json").read_text()
    assert (out / "table10.png").stat().st_size > 10_000

    checkpoints = {path: path.stat().st_mtime_ns for path in out.rglob("*.ckpt")}
    reproduce_module.reproduce(out.with_name("data"), "paper", out)
    assert "data.unlabelled=2" in (out / "table10.md").read_text()
    assert len(checkpoints) == 26
    assert checkpoints == {path: path.stat().st_mtime_ns for path in out.rglob("*.ckpt")}

    (out / "ada/law/result.json").unlink()
    text, missing = write_table({"ADA": out / "ada"}, PAPER.targets, "", tmp_path)
    assert missing == ["ADA on law"]
    assert text.count("missing") == 2  # the forum, and the mean


def test_the_table_names_the_overrides_that_its_results_had(tmp_path):
    assert _settle_overrides(tmp_path, "a=1") == "a=1"
    assert _settle_overrides(tmp_path, "a=[1,2]") == "a=[1,2]"
    builders.write_lines(tmp_path / "law/result.json", ["{}"])
    assert _settle_overrides(tmp_path, "") == "a=[1,2]"
    with pytest.raises(DupqError, match="other overrides"):
        _settle_overrides(tmp_path, "a=3")
    with pytest.raises(DupqError, match="single value"):
        _settle_overrides(tmp_path, "seed=0,1")


def test_the_cpu_profile_takes_whichever_forums_there_are(tmp_path):
    for name, links in {"a": 2, "b": 6, "c": 4, "d": 0, "e": 5, "law": 7}.items():
        builders.write_folder(tmp_path, make_forum(name, 20, links))
    assert make_plan(tmp_path, "cpu") == Plan(["b", "e"], ["c"], ["a", "law"], table_9=False)


def test_beir_folders_are_not_called_the_papers_data(tmp_path):
    plan = Plan(["android"], ["chess"], ["chess"], table_9=True)
    builders.write_lowresource(tmp_path, make_forum("chess"))
    builders.write_cqadupstack(tmp_path, make_forum("android"))
    assert protocol_note(plan, "paper", tmp_path).startswith("The paper's protocol")
    (tmp_path / "android.zip").unlink()
    builders.write_lines(tmp_path / "android/corpus.jsonl", ['{"_id": "1", "title": "a"}'])
    note = protocol_note(plan, "paper", tmp_path)
    assert "paper's protocol" not in note
    assert "BEIR" in note
    assert "(android)" in note

import csv
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from lxml import html
from typer.testing import CliRunner

from lightning_dupq import SAMPLE
from lightning_dupq.cli import app
from lightning_dupq.corpus import Question
from lightning_dupq.errors import DupqError
from lightning_dupq.models import Finder
from lightning_dupq.models.finder import networks
from lightning_dupq.search import Index, Pair, folder, write_pairs
from lightning_dupq.search import index as index_module
from tests.builders import make_forum, python, train, write_answer_sets, write_lines

POSTS = make_forum(size=60, duplicates=10).questions
QUERY = POSTS[-1].text


def dupq(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def found(index, query=QUERY):
    return [(post.id, pytest.approx(score, abs=1e-4)) for post, score in index.search(query, 5)]


@pytest.fixture
def saved(tiny_bert, tmp_path):
    Index.build(POSTS[:40], Finder(tiny_bert)).save(tmp_path / "index")
    return tmp_path / "index"


def test_the_commands_from_export_to_page(tiny_bert, tmp_path):
    index, model = tmp_path / "index", ["--model", tiny_bert]
    assert "41 posts" in dupq("index", SAMPLE / "houseplants", "--out", index, "--fast", *model)
    new = write_lines(tmp_path / "new.csv", ["Ref;Summary", "007;Aphids on my chilli seedlings"])
    assert "Encoded 1 " in dupq("add", index, new, "--columns", "id=Ref")
    assert "Encoded 0 " in dupq("add", index, new, "--columns", "id=Ref")
    matches = json.loads(dupq("search", index, "chilli aphids", "-k", 3, "--json"))
    assert [list(match) for match in matches] == [["id", "title", "score"]] * 3
    assert matches[0]["id"] == "007"
    dupq("scan", index, "--out", tmp_path / "pairs.csv", "--top", 7)
    scores = [
        float(row["score"])
        for row in csv.DictReader((tmp_path / "pairs.csv").read_text().splitlines())
    ]
    assert scores == sorted(scores, reverse=True)
    assert len(scores) == 7
    dupq(
        "evaluate",
        SAMPLE / "houseplants",
        "--out",
        tmp_path / "run",
        "--candidates",
        "earlier",
        *model,
    )
    protocol = json.loads((tmp_path / "run/result.json").read_text())["protocol"]
    assert protocol["candidates"] == "earlier"
    assert "jquery" in protocol["fusion_learned_on"]
    own = ["--fusion", tmp_path / "own.json", "--out", tmp_path / "own", "--candidates", "earlier"]
    dupq("learn-fusion", SAMPLE / "bicycles", "--out", tmp_path / "own.json", *model)
    dupq("evaluate", SAMPLE / "houseplants", *own, *model)
    runs = [tmp_path / "run", tmp_path / "own"]
    assert "fusion=" in dupq("report", *runs, "--out", tmp_path / "report")


def test_help_needs_no_torch_and_errors_need_no_traceback(tmp_path):
    done = python("-X", "importtime", "-m", "lightning_dupq.cli", "--help")
    assert "scan" in done.stdout
    assert "torch" not in done.stderr
    done = python(
        "-m", "lightning_dupq.cli", "index", tmp_path / "a.csv", "--out", tmp_path, check=False
    )
    assert (done.returncode, done.stderr) == (
        1,
        f"error: {tmp_path}/a.csv does not exist. Check the path.\n",
    )


def test_a_saved_index_with_every_view_equals_the_one_in_memory(tiny_bert, tmp_path):
    index = Index.build(make_forum(size=520), Finder(tiny_bert))
    index.save(tmp_path)
    assert len(index.views) == 6
    assert found(Index.load(tmp_path)) == found(index)
    assert len({path.stat().st_mode for path in tmp_path.glob("[!.]*")}) == 1
    assert {path.suffix for path in tmp_path.glob("[!.]*")} == {".json", ".jsonl", ".safetensors"}


def test_add_encodes_only_what_changed_and_equals_a_rebuild(saved, tiny_bert):
    posts = [replace(POSTS[0], title="changed"), replace(POSTS[1], date=POSTS[-1].date), *POSTS[2:]]
    encoded = []
    with Index.edit(saved) as index:
        encoder = index._finder.networks.encoder
        encoder.register_forward_pre_hook(lambda _, inputs: encoded.extend(inputs[0]))
        assert index.add(reversed(posts)) == 21
    assert set(encoded) == {posts[0], *POSTS[40:]}
    assert found(Index.load(saved)) == found(Index.build(posts, Finder(tiny_bert)))


def test_an_added_copy_ranks_below_its_original_for_being_less_novel(tiny_bert):
    posts = make_forum(size=210).questions
    index = Index.build(posts, Finder(tiny_bert, without=["order"]))
    index.add([replace(posts[20], id="copy", date=posts[-1].date)])
    original, copy = index.search(posts[20].text, 2)
    assert (original.post.id, copy.post.id) == ("21", "copy")
    assert original.score > copy.score + 0.01


def test_an_export_of_titles_erases_no_body(saved):
    index = Index.load(saved)
    assert index.add(Question(post.id, post.title) for post in POSTS[:40]) == 0
    assert index.search(POSTS[0].text)[0].post == POSTS[0]


def test_a_growing_index_gains_views(saved):
    index = Index.load(saved)
    index.add(make_forum(size=520))
    assert "title_body" in index.views


@pytest.mark.parametrize("step", ["_digest", "write_json"])
def test_a_killed_add_leaves_the_old_index(saved, monkeypatch, step):
    before, real = found(Index.load(saved)), getattr(folder, step)

    def die(path, *content):
        if content or path.name.startswith(".partial"):
            raise KeyboardInterrupt
        return real(path)

    with (
        monkeypatch.context() as patch,
        pytest.raises(KeyboardInterrupt),
        Index.edit(saved) as index,
    ):
        patch.setattr(folder, step, die)
        index.add(POSTS)
    assert found(Index.load(saved)) == before
    with Index.edit(saved) as index:
        index.add(POSTS[:45])
    listed = json.loads((saved / "index.json").read_text())["files"].values()
    assert {path.name for path in saved.iterdir()} - {".lock"} == {"index.json", *listed}


def test_two_adds_and_a_reader_at_once_lose_nothing(saved):
    def add(posts):
        with Index.edit(saved) as index:
            index.add(posts)

    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(add, POSTS[start : start + 10]) for start in (40, 50)]
        assert {len(Index.load(saved)) for _ in range(8)} <= {40, 50, 60}
        assert [writer.result() for writer in writers] == [None, None]
    assert len(Index.load(saved)) == 60


@pytest.mark.parametrize("pattern", ["index.json", "posts-*", "encoder_rows-*", "encoder-*"])
def test_damage_is_named(saved, pattern):
    (path,) = saved.glob(pattern)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(DupqError, match=r"damaged.*dupq index"):
        Index.load(saved)


def test_somebody_elses_index_json_is_kept(saved, tmp_path):
    theirs = write_lines(tmp_path / "site/index.json", ["{}"])
    with pytest.raises(DupqError, match="another --out"):
        Index.load(saved).save(theirs.parent)
    assert theirs.read_text() == "{}\n"


def test_a_damaged_index_is_built_again_and_a_newer_one_is_kept(saved):
    index = Index.load(saved)
    write_lines(saved / "index.json", ["{"])
    index.save(saved)
    assert len(Index.load(saved)) == 40
    write_lines(saved / "index.json", ['{"format_version": 99}'])
    with pytest.raises(DupqError, match="Upgrade"):
        index.save(saved)


@pytest.mark.parametrize("name", ["config.yaml", "result.json"])
def test_evaluate_keeps_a_file_that_is_not_ours(tiny_bert, tmp_path, name):
    theirs = write_lines(tmp_path / name, ["{}"])
    with pytest.raises(DupqError, match="not from a run of ours"):
        dupq("evaluate", SAMPLE / "houseplants", "--out", tmp_path, "--model", tiny_bert)
    assert theirs.read_text() == "{}\n"


def test_scan_lists_each_copy_once(tiny_bert):
    copies = [replace(POSTS[0], id=f"copy{number}") for number in range(9)]
    pairs = Index.build([*POSTS, *copies], Finder(tiny_bert)).scan(30)
    assert sum(a.text == b.text for a, b, _ in pairs) == 9


def test_scan_in_blocks_finds_the_planted_pairs(tiny_bert, monkeypatch):
    copies = [replace(post, id=f"copy{post.id}", date=POSTS[-1].date) for post in POSTS[20:23]]
    index = Index.build([*POSTS, *copies], Finder(tiny_bert))
    whole = index.scan(10)
    assert {(a.id, b.id) for a, b, _ in whole[:3]} == {(f"copy{n}", str(n)) for n in (21, 22, 23)}
    monkeypatch.setattr(index_module, "_SCAN_SCORES", 1)
    assert {pair[:2] for pair in index.scan(10)} == {pair[:2] for pair in whole}


def test_posts_stay_text_in_pages_and_spreadsheets(tmp_path):
    post = Question("=1+1", '@SUM(A1)"><script>alert(1)</script>', "</div><img src=x> {{ 7*7 }}")
    for name in ("pairs.html", "pairs.csv"):
        write_pairs([Pair(post, post, -0.5)], tmp_path / name)
    page = html.parse(tmp_path / "pairs.html")
    assert not page.xpath("//script | //img | //link")
    assert page.xpath("//h3/text()") == [post.title] * 2
    assert page.xpath("//div[@class='body']/text()") == [post.body] * 2
    _, row = csv.reader((tmp_path / "pairs.csv").read_text().splitlines())
    assert row == ["-0.5", *["'=1+1", f"'{post.title}"] * 2]


def test_a_triggering_checkpoint_answers_or_declines(tmp_path):
    root = write_answer_sets(tmp_path) / "wikiqa"
    train(tmp_path, "experiment=wikiqa_triggering", f"data.root={root}", "trainer.max_epochs=1")
    faq = write_lines(
        tmp_path / "faq.csv", ["id,question,answer", f"1,{POSTS[0].title},{POSTS[0].body}"]
    )
    dupq("index", faq, "--out", tmp_path / "faq", "--model", tmp_path / "best.ckpt")
    assert f"Answer: {POSTS[0].body}" in dupq("search", tmp_path / "faq", POSTS[0].text)
    assert dupq("search", tmp_path / "faq", "unheard of") == "There is no answer.\n"


def test_a_man_checkpoint_reranks(tiny_bert, tmp_path, monkeypatch):
    monkeypatch.setattr(networks, "MINILM", tiny_bert)
    data = [
        f"data.root={SAMPLE}",
        "data.sources=[bicycles]",
        "data.dev=[]",
        "data.targets=[houseplants]",
    ]
    train(
        tmp_path,
        "experiment=bert_man_cpu",
        f"model.encoder.name={tiny_bert}",
        *data,
        "trainer.max_steps=1",
    )
    Index.build(POSTS, Finder(tmp_path / "best.ckpt")).save(tmp_path / "index")
    plain, reranked = (
        [post.id for post, _ in index.search(QUERY, 25)]
        for index in (Index.build(POSTS, Finder(tiny_bert)), Index.load(tmp_path / "index"))
    )
    assert plain[:20] != reranked[:20]
    assert (set(plain[:20]), plain[20:]) == (set(reranked[:20]), reranked[20:])

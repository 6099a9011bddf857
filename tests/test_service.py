"""The JSON API, on a real server."""

import csv
import io
import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime

import httpx
import pytest

from lightning_dupq.corpus import Question
from lightning_dupq.search import Index
from lightning_dupq.service import review, schemas
from tests.builders import REPOSITORY
from tests.index_helpers import copy_of, dupq
from tests.service_helpers import FILED, fresh_index, held, judge, keys, ready_pairs, serving, until

QUERY = {"title": FILED[0].title, "body": FILED[0].body}


@pytest.fixture
def folder(tiny_bert, tmp_path):
    return fresh_index(tiny_bert, tmp_path)


@pytest.fixture
def client(folder):
    with serving(folder) as client:
        yield client


@pytest.fixture(scope="module")
def reader(tiny_bert, tmp_path_factory):
    """For the tests that change nothing."""
    with serving(fresh_index(tiny_bert, tmp_path_factory.mktemp("reader"))) as client:
        yield client


@pytest.fixture
def scans(monkeypatch):
    calls, real = [], Index.scan
    monkeypatch.setattr(Index, "scan", lambda *a, **k: calls.append(k) or real(*a, **k))
    return calls


def search(client, **fields):
    return client.post("/api/search", json=QUERY | fields).raise_for_status().json()


def ids(matches):
    return [match["id"] for match in matches]


def test_a_search_gives_the_list_of_the_command(client, folder):
    judge(client, "51", "1")
    printed = json.loads(dupq("search", folder, FILED[0].text, "-k", 4, "--json"))
    served = search(client, k=4)
    for match, expected in zip(served, printed, strict=True):
        near = {name: pytest.approx(expected[name], abs=1e-3) for name in ("score", "probability")}
        assert match == expected | near
        assert list(match) == list(schemas.Match.model_fields)
    assert (served[0]["id"], served[0]["duplicates"]) == ("1", ["51"])


def test_a_search_takes_fields_and_filters(reader):
    assert {int(i) % 2 for i in ids(search(reader, where={"component": "tabs"}))} == {0}
    likely = search(reader, min_probability=0.1)
    assert 0 < len(likely) < 10
    assert min(match["probability"] for match in likely) >= 0.1
    assert "1" in ids(search(reader, k=None, where=None, date=None))
    assert "1" not in ids(search(reader, id=1))


def test_a_search_reads_a_post_as_the_readers_do(reader, monkeypatch):
    asked = []
    monkeypatch.setattr(Index, "search", lambda _, post, *a, **k: asked.append(post) or [])
    fields = {"author": "ann", "component": "Tabs", "date": "2024-05-01T12:00:00+02:00"}
    search(reader, title=" Two\nlines [duplicate]", body="<p>Some <b>HTML</b></p>", **fields)
    date = datetime(2024, 5, 1, 10)
    assert asked == [Question("", "Two lines", "Some HTML", date, author="ann", component="Tabs")]


@pytest.mark.parametrize(
    ("route", "body", "named"),
    [
        ("search", "{}", "title"),
        ("search", '{"title": " "}', "title"),
        ("search", '{"title": ["a"]}', "title"),
        ("search", '{"title": "a", "k": 0}', "k:"),
        ("search", '{"title": "a", "k": 1001}', "k:"),
        ("search", '{"title": "a", "k": true}', "k:"),
        ("search", '{"title": "a", "min_probability": NaN}', "min_probability"),
        ("search", '{"title": "a", "date": "soon"}', "date"),
        ("search", '{"title": "a", "date": "0001-01-01T00:00:00+05:00"}', "date"),
        ("search", '{"title": "a", "opn": true}', "opn"),
        ("search", '{"title": "a", "where": {"colour": "red"}}', "colour"),
        ("search", '{"title": "a", "where": {"status": 1}}', "where.status"),
        pytest.param(
            "search",
            json.dumps({"title": "a", "where": dict.fromkeys(map(str, range(51)), 1)}),
            "where: It has over 50",
            id="many filters",
        ),
        ("search", '{"title": "a",', "not JSON"),
        ("search", "[]", "body"),
        ("search", "", "body"),
        pytest.param("search", '{"title": ' + "[" * 200 + "]" * 200 + "}", "title", id="nested"),
        pytest.param("search", "[" * 100_000, "body", id="deeply nested"),
        ("posts", '{"title": "a"}', "id"),
        ("posts", '[{"id": "x", "title": "a"}, {"id": "y", "title": " "}]', "1.title"),
        ("posts", '{"id": "x", "title": "a", "labels": [{}]}', "labels"),
        ("verdicts", '{"id": "1", "other": "2"}', "duplicate"),
        ("verdicts", '{"id": "1", "other": "2", "duplicate": "no"}', "duplicate"),
        ("verdicts", '{"id": "1", "other": 1, "duplicate": true}', "other"),
        ("verdicts", '{"id": "1", "other": "x", "duplicate": true}', "other:"),
    ],
)
def test_a_bad_body_gets_a_4xx_that_names_the_field_and_changes_nothing(reader, route, body, named):
    before = reader.get("/api/index").json()
    reply = reader.post(f"/api/{route}", content=body, headers={"Content-Type": "application/json"})
    assert reply.is_client_error
    assert named in reply.json()["detail"]
    assert reader.get("/api/index").json() == before


@pytest.mark.parametrize(
    ("query", "named"),
    [("since=May", "since"), ("where=Tabs", "where"), ("where=colour=red", "colour")],
)
def test_a_bad_filter_of_the_queue_is_named(reader, query, named):
    reply = until(lambda: (r := reader.get(f"/api/pairs?{query}")).status_code != 202 and r)
    assert reply.status_code == 422
    assert named in reply.json()["detail"]


def test_half_of_an_emoji_is_no_error(client):
    body, headers = '{"id": "x", "title": "cut \\ud83d"}', {"Content-Type": "application/json"}
    for route in ("posts", "search"):
        assert client.post(f"/api/{route}", content=body, headers=headers).status_code == 200
    assert client.get("/api/posts/x").json()["title"] == "cut ?"


def test_posts_are_added_updated_and_removed(client, folder):
    address = "/api/posts/owner%2Frepo%237"
    post = {
        "id": "owner/repo#7",
        "title": "Tooltip flickers",
        "body": "On hover.",
        "date": "2024-05-01T10:00:00",
        "author": "ann",
        "status": "Closed",
        "resolution": "Duplicate",
        "closed": "2024-05-02T10:00:00",
        "component": "Tooltip",
        "labels": ["bug", "needs info"],
        "url": "http://127.0.0.1/7",
        "duplicate_of": ["3"],
    }
    assert client.post("/api/posts", json=post).json() == {"encoded": 1, "posts": 61}
    assert client.get(address).json() == post | {"duplicates": ["3"]}
    update = {"id": post["id"], "title": post["title"], "labels": None, "duplicate_of": []}
    assert client.post("/api/posts", json=[update]).json() == {"encoded": 0, "posts": 61}
    cleared = {"labels": [], "duplicate_of": [], "duplicates": []}
    assert client.get(address).json() == post | cleared
    assert post["id"] in ids(search(client, title=post["title"], body=None))
    assert post["id"] not in ids(search(client, title=post["title"], body=None, open=True))
    assert client.delete(address).status_code == 204
    assert (client.get(address).status_code, client.delete(address).status_code) == (404, 404)
    assert len(Index.load(folder)) == 60


def test_it_shows_another_writers_change_at_once_and_never_half_of_it(client, folder):
    version = client.get("/api/index").json()["version"]
    with Index.edit(folder) as other:
        other.remove("1")
        assert "1" in ids(search(client))
        other.add([copy_of(FILED[0], "new")])
    found = ids(search(client))
    assert ("new" in found, "1" in found) == (True, False)
    assert client.get("/api/index").json()["version"] != version


def test_no_search_fails_while_posts_are_added(client):
    def add(number):
        post = {"id": f"n{number}", **QUERY}
        return client.post("/api/posts", json=post).status_code

    with ThreadPoolExecutor(6) as pool:
        adds = pool.map(add, range(5))
        assert all(pool.map(lambda _: search(client), range(30)))
        assert set(adds) == {200}
    assert client.get("/api/index").json()["posts"] == 65


def test_searches_go_on_during_a_slow_verdict(client, monkeypatch):
    with ThreadPoolExecutor(1) as pool:
        with held(monkeypatch, "mark") as entered:
            pending = pool.submit(judge, client, "51", "1")
            assert entered.wait(60)
            assert search(client)
            assert ready_pairs(client)
            assert not pending.done()
        assert pending.result().status_code == 200


def test_the_queue_is_the_scan_and_takes_its_filters(client, folder):
    assert ready_pairs(client) == [pair.to_json() for pair in Index.load(folder).scan()]
    tabs = keys(ready_pairs(client, where="component=Tabs"))
    assert {int(i) % 2 for pair in tabs for i in pair} == {0}
    recent = keys(ready_pairs(client, since=FILED[-2].date.date().isoformat()))
    assert {newer for newer, _ in recent} == {"59", "60"}
    likely = ready_pairs(client, min_probability=0.1)
    assert likely == [pair for pair in ready_pairs(client) if pair["probability"] >= 0.1] != []
    assert len(ready_pairs(client, limit=2)) == 2


def test_the_queue_says_when_it_is_being_prepared(client, monkeypatch):
    with held(monkeypatch, "scan"):
        reply = client.get("/api/pairs")
        assert (reply.status_code, reply.json()["state"]) == (202, "preparing")
    assert ready_pairs(client)


def test_verdicts_shorten_the_queue_without_a_new_scan(client, folder, scans):
    first, second, *rest = keys(ready_pairs(client))
    judge(client, *first)
    with Index.edit(folder) as other:
        other.mark(*second, False)
    assert keys(ready_pairs(client)) == rest
    undone = client.delete("/api/verdicts", params={"id": first[1], "other": first[0]})
    assert undone.status_code == 204
    assert keys(ready_pairs(client)) == [first, *rest]
    assert len(scans) == 1


def test_the_queue_follows_posts_and_is_shown_while_it_is_scanned_again(client, monkeypatch):
    (gone, _), *_ = before = keys(ready_pairs(client))
    with held(monkeypatch, "scan"):
        client.delete(f"/api/posts/{gone}")
        client.post("/api/posts", json={"id": "new", "title": FILED[20].title})
        listing = client.get("/api/pairs").json()
        assert listing["state"] == "updating"
        assert keys(listing["pairs"]) == [pair for pair in before if gone not in pair]
    assert ("new", "21") in keys(ready_pairs(client))


def test_the_queue_refills_and_an_undo_brings_back_a_pair_from_before_the_scan(client, monkeypatch):
    monkeypatch.setattr(review, "PAIRS_PER_SCAN", 2)
    first = keys(ready_pairs(client))
    assert client.get("/api/pairs").json()["more"]
    for pair in first:
        judge(client, *pair)
    assert len(set(keys(ready_pairs(client))) - set(first)) == 2
    client.delete("/api/verdicts", params={"id": first[0][0], "other": first[0][1]})
    assert first[0] in keys(ready_pairs(client))


def test_verdicts_are_listed_and_exported_as_text(client):
    client.post("/api/posts", json={"id": "f", "title": "=1+1, é"})
    assert judge(client, "f", "2", False).json()["other_title"] == FILED[1].title
    judge(client, "51", "1")
    client.delete("/api/posts/51")
    listed = [(v["id"], v["duplicate"], v["title"]) for v in client.get("/api/verdicts").json()]
    assert listed == [("f", False, "=1+1, é"), ("51", True, None)]
    exported = client.get("/api/verdicts.csv")
    rows = [(r["id"], r["verdict"], r["title"]) for r in csv.DictReader(io.StringIO(exported.text))]
    assert rows == [("f", "different", "'=1+1, é"), ("51", "duplicate", "")]
    assert client.get("/api/verdicts.csv?excel=true").content == b"\xef\xbb\xbf" + exported.content
    assert client.delete("/api/verdicts?id=3&other=4").status_code == 404


def test_an_index_of_format_1_has_no_probabilities(tmp_path):
    folder = shutil.copytree(REPOSITORY / "tests/fixtures/v1/index", tmp_path / "old")
    with serving(folder) as client:
        assert {match["probability"] for match in search(client)} == {None}
        first = keys(ready_pairs(client))[0]
        for reply in (
            client.get("/api/pairs?min_probability=0.5"),
            client.post("/api/search", json=QUERY | {"min_probability": 0.5}),
        ):
            assert (reply.status_code, "min_probability" in reply.text) == (422, True)
        assert judge(client, *first).status_code == 200
        assert first not in keys(ready_pairs(client))


def test_an_index_that_is_gone_is_a_503_until_it_is_back(client, folder):
    moved = folder.rename(folder.with_name("moved"))
    assert client.get("/healthz").status_code == 503
    assert client.post("/api/search", json=QUERY).status_code == 503
    moved.rename(folder)
    assert client.get("/healthz").json() == {"status": "ok"}


def test_the_description_and_the_docs_have_the_same_routes(reader):
    paths = reader.get("/openapi.json").json()["paths"]
    described = {(method.upper(), path) for path in paths for method in paths[path]}
    page = (REPOSITORY / "docs/serve.md").read_text()
    listed = set(re.findall(r"^\| `(GET|POST|DELETE) ([^`?]+)", page, re.MULTILINE))
    assert listed == described | {("GET", "/openapi.json")}


def test_an_acknowledged_verdict_survives_a_kill(folder):
    # The command must also do without torch, which is made impossible to import.
    start = "import sys; sys.modules['torch'] = None; from lightning_dupq.cli import main; main()"
    command = [sys.executable, "-c", start, "serve", folder, "--port", "0"]
    environment = os.environ | {"DUPQ_SERVE_TOKEN": "secret"}
    acknowledged = []

    def judge_until_killed(client):
        with pytest.raises(httpx.TransportError):
            for number in range(2, 61):
                judge(client, "1", str(number), False).raise_for_status()
                acknowledged.append(str(number))

    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as server:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline())[0]
            client = httpx.Client(base_url=address, trust_env=False, timeout=60)
            assert judge(client, "1", "2").status_code == 401
            client.headers["Authorization"] = "Bearer secret"
            with closing(client), ThreadPoolExecutor(1) as pool:
                judging = pool.submit(judge_until_killed, client)
                until(lambda: len(acknowledged) >= 3 or judging.done())
                server.kill()
                judging.result()
        finally:
            server.kill()
    stored = [verdict.other for verdict in Index.load(folder).verdicts]
    assert stored[: len(acknowledged)] == acknowledged != []
    with serving(folder) as client:
        assert judge(client, "51", "1").status_code == 200

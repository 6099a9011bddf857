"""`dupq sync`, from a tracker to an index."""

import subprocess
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from datetime import datetime

import pytest
from filelock import FileLock

from lightning_dupq.errors import DupqError
from lightning_dupq.formats import read_forum
from lightning_dupq.search import Index
from lightning_dupq.trackers.syncing import remembered_location, sync
from tests.builders import record
from tests.index_helpers import dupq, files_of, finder, found, write_json
from tests.sync_helpers import POSTS, start, waits, write_dupq_without_torch  # noqa: F401
from tests.tracker_servers import SERVERS, TOKEN, Answer, BugzillaServer, GitHubServer, GitLabServer

# ruff: noqa: F811


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "index"


@pytest.fixture
def synced(start, folder, tiny_bert):
    server = start(GitHubServer)
    dupq("sync", folder, server.url + server.path, "--model", tiny_bert)
    return server


@pytest.mark.parametrize("kind", SERVERS)
def test_an_empty_project_then_its_first_posts_then_their_changes(start, folder, tiny_bert, kind):
    server = start(kind, [])
    assert "no posts" in dupq("sync", folder, server.url + server.path, "--model", tiny_bert)
    for post in POSTS:
        server.put(post)
    assert "Indexed 35 posts" in dupq("sync", folder)  # with the model that was named before
    server.edit("7", title="Edited", closed=datetime(2024, 1, 1), duplicate_of=("8",))
    server.edit("31", closed=None, duplicate_of=())
    server.put(replace(POSTS[9], id="36", date=datetime(2024, 1, 1)))
    assert "1 new, 2 changed. The index holds 36." in dupq("sync", folder)
    index, prefix = Index.load(folder), server.prefix
    assert index.get(f"{prefix}7").title == "Edited" and index.get(f"{prefix}7").is_closed
    assert index.linked(f"{prefix}8") == [f"{prefix}7"] and not index.linked(f"{prefix}1")
    assert index.get(f"{prefix}36").url.startswith(server.url)
    assert index.get(f"{prefix}36").url.endswith(f"{prefix}36")
    files = files_of(folder)
    assert "sync.sqlite" not in files and not any(TOKEN.encode() in f for f in files.values())
    assert "0 new, 0 changed" in dupq("sync", folder, server.url + server.path)
    assert files_of(folder) == files


def test_a_later_sync_needs_no_torch_and_survives_an_add(synced, folder, tmp_path):
    dupq("add", folder, write_json(tmp_path / "more.json", [record(POSTS[0]) | {"id": "900"}]))
    synced.put(replace(POSTS[0], id="36"))
    command = [write_dupq_without_torch(tmp_path / "dupq"), "sync", folder]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "1 new, 0 changed. The index holds 37." in done.stdout, done.stderr


def test_a_second_sync_waits_for_the_first(synced, folder):
    asked = len(synced.requests)
    with ThreadPoolExecutor() as pool:
        with FileLock(folder / ".sync.lock"):
            second = pool.submit(sync, folder, remembered_location(folder))
            assert wait([second], timeout=0.3).not_done and len(synced.requests) == asked
        assert second.result().posts == 35


def test_a_failed_sync_leaves_the_index_as_it_was_and_the_next_skips_nothing(synced, folder):
    for post in POSTS[:25]:
        synced.edit(post.id, title=f"Edited {post.id}")
    synced.before_page[synced.pages + 2] = lambda: Answer({}, 403)
    with pytest.raises(DupqError):
        dupq("sync", folder)
    assert Index.load(folder).get("25").title == POSTS[24].title
    assert "25 changed" in dupq("sync", folder)


def test_a_failed_build_does_not_fetch_again(start, folder, tiny_bert, tmp_path):
    server = start(GitLabServer)
    with pytest.raises(DupqError):
        dupq("sync", folder, server.url + server.path, "--fusion", tmp_path / "missing.json")
    server.served.clear()
    assert "Indexed 35" in dupq("sync", folder, "--model", tiny_bert)
    assert server.served == ["35"]


def test_a_full_sync_removes_what_the_tracker_no_longer_has(synced, folder):
    del synced.posts["9"]
    assert "holds 35" in dupq("sync", folder)
    assert "1 removed" in dupq("sync", folder, "--full")
    assert "9" not in Index.load(folder)
    synced.posts = {key: synced.posts[key] for key in ("1", "2")}
    with pytest.raises(DupqError, match="only 2 of the index's 34 posts"):
        dupq("sync", folder, "--full")
    assert "holds 34" in dupq("sync", folder)
    assert "holds 2" in dupq("sync", folder, "--full", "--yes")


def test_an_index_follows_one_project(synced, start, folder, tmp_path):
    moved = start(GitLabServer)
    with pytest.raises(DupqError, match="follows acme/app"):
        dupq("sync", folder, moved.url + moved.path)
    dupq("mark", folder, "9", "10", "--different")
    dupq("sync", folder, moved.url + moved.path, "--full")
    assert moved.url in dupq("sync", folder) and len(Index.load(folder).verdicts) == 1
    with pytest.raises(DupqError, match="follows no tracker"):
        dupq("sync", tmp_path / "other")
    with pytest.raises(DupqError, match="folder comes first"):
        dupq("sync", moved.url)


def test_an_index_of_an_export_can_start_to_follow_its_tracker(start, folder, tiny_bert):
    Index.build(POSTS[:30], finder(tiny_bert)).save(folder)
    server = start(GitLabServer)
    assert "5 new" in dupq("sync", folder, server.url + server.path)
    assert Index.load(folder).linked("1") == ["31"]


def test_syncing_jqueryui_gives_the_index_of_its_export(start, folder, tiny_bert, real_data):
    forum = read_forum(real_data / "forums/jqueryui")
    originals = dict(forum.links)
    posts = [
        replace(post, duplicate_of=(originals[post.id],) if post.id in originals else ())
        for post in forum.questions[3000:3100]
    ]
    server = start(BugzillaServer, posts)
    server.page_size = 40
    dupq("sync", folder, server.url + server.path, "--model", tiny_bert)
    index, expected = Index.load(folder), Index.build(posts, finder(tiny_bert))
    assert len(index) == 100 and any(expected.linked(post.id) for post in posts)
    for post in posts:
        assert replace(index.get(post.id), url="") == expected.get(post.id)
        assert index.linked(post.id) == expected.linked(post.id)
    for post in posts[::30]:
        assert found(index, post.title) == found(expected, post.title)

"""The fixtures that the tests of `sync` and of the Action share."""

import os
import sys
from dataclasses import replace
from datetime import timedelta

import pytest

from lightning_dupq import models
from lightning_dupq.trackers import client
from tests.builders import make_forum, write_lines
from tests.index_helpers import finder

_FORUM = make_forum(size=35, duplicates=5)
_ORIGINALS = dict(_FORUM.links)
POSTS = [
    replace(
        post,
        author=f"user{int(post.id) % 7}",
        labels=("bug",) if int(post.id) % 2 else (),
        duplicate_of=(_ORIGINALS[post.id],) if post.id in _ORIGINALS else (),
        closed=post.date + timedelta(days=1) if post.id in _ORIGINALS else None,
    )
    for post in _FORUM.questions
]


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The seconds that would have been slept. No real token or address reaches a test."""
    for name in list(os.environ):
        if name.startswith(("GITHUB_", "GH_", "GITLAB_", "JIRA_", "BUGZILLA_")):
            monkeypatch.delenv(name)
    monkeypatch.setattr(models, "Finder", finder)  # exports the tiny encoder only once
    seconds = []
    monkeypatch.setattr(client, "sleep", seconds.append)
    return seconds


@pytest.fixture
def start(monkeypatch):
    """Start a tracker, and by default put its token into the environment."""
    started = []

    def start(kind, posts=POSTS, signed_in=True):
        server = kind(posts)
        started.append(server)
        if signed_in:
            for name, value in server.environment:
                monkeypatch.setenv(name, value)
        return server

    yield start
    for server in started:
        server.close()


def write_dupq_without_torch(path):
    """A `dupq` program in which importing torch fails."""
    code = f"""#!{sys.executable}
import sys
class NoTorch:
    def find_spec(self, name, *rest):
        assert name != "torch"
sys.meta_path.insert(0, NoTorch())
from lightning_dupq.cli import main
main()"""
    write_lines(path, [code]).chmod(0o755)
    return path

"""Encoding and indexing beside sentence-transformers, and a very large index."""

import json
import statistics
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.common import DATA, forum, in_new_process, peak_gb, seconds
from lightning_dupq import MINILM
from lightning_dupq.formats import read_forum
from lightning_dupq.models import Finder
from lightning_dupq.models.finder.catalogue import Catalogue
from lightning_dupq.nn.encoders.int8 import Int8
from lightning_dupq.search import Index
from tests.builders import record, write_lines


def _peer():
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(MINILM, device="cpu")
    model.encode(["warm up"])
    return lambda posts: model.encode([post.text for post in posts])


def encoding():
    """all-MiniLM-L6-v2 on every 26th post of jqueryui"""
    posts, encoder = forum("jqueryui").questions[::26], Finder().models.encoder.cpu()
    peer, vectors = _peer(), {}
    theirs = seconds(lambda: vectors.update(peer=peer(posts)))
    print(f"  SentenceTransformer.encode: {theirs:.1f} s")
    for name, ours, target in (("float32", encoder, 1.4), ("int8", Int8(encoder), 2.5)):
        ours.embed(posts[:2])
        mine = seconds(lambda ours=ours: vectors.update(ours=ours.embed(posts).numpy()))
        cosine = (vectors["ours"] * vectors["peer"]).sum(1).mean()
        print(
            f"  {name}: {mine:.1f} s, {theirs / mine:.2f}x (target {target}x), cosine {cosine:.4f}"
        )


def indexing():
    """the whole of `dupq index --fast` on jqueryui, against the peer's encoding alone"""
    source = DATA / "forums" / "jqueryui"
    if not source.is_dir():
        print(f"  skipped: {source} is absent")
        return
    posts, peer = read_forum(source).questions, _peer()
    Int8(Finder().models.encoder.cpu()).embed(posts[:2])  # caches the export
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "lightning_dupq.cli", "index", source, "--fast"]
        mine = seconds(lambda: subprocess.run([*command, "--out", folder], check=True))
    theirs = seconds(lambda: peer(posts))
    print(f"  peer {theirs:.0f} s, ours {mine:.0f} s: {mine / theirs:.2f} of its time (target 0.6)")


def _query(folder, texts):
    index = Index.load(folder)
    index.search(texts[0])
    times = sorted(seconds(lambda text=text: index.search(text)) for text in texts)
    return 1000 * statistics.median(times), 1000 * times[-1], peak_gb()


def large_index():
    """300,000 posts (jqueryui repeated, with its vectors reused); whole posts as queries"""
    posts, finder = forum("jqueryui").questions, Finder()
    small = finder.fit(posts, cache=True)
    picks = np.resize(np.arange(len(posts)), 300_000)
    many = [replace(posts[pick], id=str(number)) for number, pick in enumerate(picks)]
    with tempfile.TemporaryDirectory() as folder:
        Index(finder, Catalogue(many, small.take(picks), small.burstiness), len(many)).save(folder)
        figures = in_new_process(_query, folder, [post.text for post in posts[::200]])
    print(
        "  median {:.0f} ms, slowest {:.0f} ms (target 100); peak {:.2f} GB (target 3)".format(
            *figures
        )
    )


def _read_and_index(path):
    finder, before = Finder(fast=True), peak_gb()
    taken = seconds(lambda: Index.build(read_forum(path), finder).save(path.with_suffix("")))
    return taken, peak_gb() - before


def scaling():
    """reading, indexing (int8) and saving 600 posts of jqueryui, and ten times as many"""
    posts = forum("jqueryui").questions[:6000]
    Int8(Finder().models.encoder.cpu()).embed(posts[:2])
    with tempfile.TemporaryDirectory() as folder:
        for part in (posts[::10], posts):
            path = write_lines(
                Path(folder, f"{len(part)}.jsonl"), (json.dumps(record(q)) for q in part)
            )
            taken, grown = in_new_process(_read_and_index, path)
            print(f"  {len(part):,} posts: {taken:.1f} s, {grown:.2f} GB above the loaded model")

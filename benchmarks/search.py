"""Encoding and indexing beside sentence-transformers, and a very large index."""

import json
import statistics
import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.common import DATA, forum, in_new_process, peak_gb, seconds
from benchmarks.finder_quality import EncoderAlone, average_precisions
from lightning_dupq import MINILM
from lightning_dupq.evaluation import evaluate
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
    posts, encoder = forum("jqueryui").questions[::26], Finder().networks.encoder.cpu()
    peer, int8 = _peer(), Int8(encoder)
    int8.embed(posts[:2])
    sides = {"peer": peer, "float32": encoder.embed, "int8": int8.embed}
    vectors, times = {}, {name: [] for name in sides}
    for name in [*sides] * 3:  # in turns, so that a slow minute hits all alike
        times[name].append(seconds(lambda name=name: vectors.update({name: sides[name](posts)})))
    theirs = statistics.median(times["peer"])
    print(f"  SentenceTransformer.encode: {theirs:.1f} s")
    for name, target in (("float32", 1.4), ("int8", 2.5)):
        mine = statistics.median(times[name])
        cosine = (vectors[name].numpy() * vectors["peer"]).sum(1).mean()
        print(
            f"  {name}: {mine:.1f} s, {theirs / mine:.2f}x (target {target}x), cosine {cosine:.4f}"
        )


def indexing():
    """the whole of `dupq index --fast` on jqueryui, against the peer's encoding; its cost in MAP"""
    source = DATA / "forums" / "jqueryui"
    if not source.is_dir():
        print(f"  skipped: {source} is absent")
        return
    task, peer, vectors = read_forum(source).task("earlier"), _peer(), {}
    posts = task.candidates
    Int8(Finder().networks.encoder.cpu()).embed(posts[:2])  # caches the export
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "lightning_dupq.cli", "index", source, "--fast"]
        mine = seconds(lambda: subprocess.run([*command, "--out", folder], check=True))
        vectors["int8"] = Index.load(folder)._catalogue.similarities["encoder"].rows
    theirs = seconds(lambda: vectors.update(float32=peer(posts)))
    print(f"  peer {theirs:.0f} s, ours {mine:.0f} s: {mine / theirs:.2f} of its time (target 0.6)")
    for name, rows in vectors.items():
        finder = Finder()
        catalogue = finder.fit(posts, rows)
        (fused,) = average_precisions(catalogue, task, [finder.fusion.weights(catalogue.views)])
        alone = evaluate(EncoderAlone(catalogue), task, 1).metrics["map"]
        print(f"  MAP in {name}: finder {fused.mean():.4f}, encoder alone {alone:.4f}")


def _query(folder, posts):
    index = Index.load(folder)
    index.search(posts[0].text)
    for name, part in (("a title", "title"), ("a whole post", "text")):
        times = [1000 * seconds(partial(index.search, getattr(post, part))) for post in posts]
        median, slowest = statistics.median(times), max(times)
        print(f"  {name}: median {median:.0f} ms, slowest {slowest:.0f} ms (target 100)")
    print(f"  peak {peak_gb():.2f} GB (target 3)", flush=True)


def large_index():
    """300,000 posts (jqueryui repeated, with its vectors reused)"""
    posts, finder = forum("jqueryui").questions, Finder()
    small = finder.fit(posts, cache=True)
    picks = np.resize(np.arange(len(posts)), 300_000)
    many = [replace(posts[pick], id=str(number)) for number, pick in enumerate(picks)]
    with tempfile.TemporaryDirectory() as folder:
        catalogue = Catalogue(many, small.take(picks), small.crowding[picks], small.burstiness)
        Index(finder, catalogue, len(many)).save(folder)
        in_new_process(_query, folder, posts[::200])


def _read_and_index(path):
    finder, before = Finder(fast=True), peak_gb()
    taken = seconds(lambda: Index.build(read_forum(path), finder).save(path.with_suffix("")))
    return taken, peak_gb() - before


def scaling():
    """reading, indexing (int8) and saving 600 posts of jqueryui, and ten times as many"""
    posts = forum("jqueryui").questions[:6000]
    Int8(Finder().networks.encoder.cpu()).embed(posts[:2])
    with tempfile.TemporaryDirectory() as folder:
        for part in (posts[::10], posts):
            path = write_lines(
                Path(folder, f"{len(part)}.jsonl"), (json.dumps(record(q)) for q in part)
            )
            taken, grown = in_new_process(_read_and_index, path)
            print(f"  {len(part):,} posts: {taken:.1f} s, {grown:.2f} GB above the loaded model")

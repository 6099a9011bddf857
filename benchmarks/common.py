"""Timing, and the text that is timed."""

import multiprocessing
import os
import resource
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np

from lightning_dupq.corpus import Forum, Question
from lightning_dupq.formats import read_forum

DATA = Path(os.environ.get("BENCH_DATA", "../shared/data"))


@cache
def forum(name):
    """The real forum under BENCH_DATA if it is there, else Zipf-distributed made-up words."""
    if (DATA / "forums" / name).is_dir():
        return read_forum(DATA / "forums" / name)
    print(f"  ({DATA}/forums/{name} is absent: using generated text)")
    rng = np.random.default_rng(0)

    def words(typical):
        return " ".join(f"w{n % 20000}" for n in rng.zipf(1.2, 1 + int(rng.exponential(typical))))

    questions = [Question(str(n), words(8), words(60)) for n in range(4000)]
    return Forum.build(name, questions, [(str(n + 1000), str(n)) for n in range(1000)])


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def compare(peer_name, peer, ours, target, repeats=5):
    """Medians of alternating calls, after one call each to warm up."""
    peer(), ours()
    rounds = [(seconds(peer), seconds(ours)) for _ in range(repeats)]
    theirs, mine = map(statistics.median, zip(*rounds, strict=True))
    print(f"  {peer_name}: {theirs:.3f} s   ours: {mine:.3f} s")
    print(f"  {theirs / mine:.2f}x faster (target {target}x)")


def in_new_process(work, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def peak_gb():
    status = Path("/proc/self/status")
    if status.exists():  # on Linux, `getrusage` would include the parent's peak
        return int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e9
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9  # macOS counts bytes

"""Encoding beside sentence-transformers, and beside the model's published int8 file."""

import statistics

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError

from benchmarks.common import forum, seconds
from lightning_dupq import GRANITE, MINILM
from lightning_dupq.models import Finder


def _published_int8(tokenizer):
    """What sentence-transformers' ONNX backend runs: batches of 32, sorted by characters."""
    try:
        path = hf_hub_download(MINILM, "onnx/model_quint8_avx2.onnx")
    except (EntryNotFoundError, HfHubHTTPError):
        path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")
    print(f"  the published file is {path.partition('models--')[2]}")
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])

    def encode(texts):
        order, vectors = np.argsort([-len(text) for text in texts]), np.zeros((len(texts), 384))
        for rows in np.split(order, range(32, len(order), 32)):
            options = {"padding": True, "truncation": True, "max_length": 256}
            batch = tokenizer([texts[row] for row in rows], return_tensors="np", **options)
            states = session.run(None, dict(batch))[0]
            vectors[rows] = (states * batch["attention_mask"][..., None]).sum(1)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    return encode


def _race(sides, posts, rounds):
    """Prints each side's median time, and its mean cosine to the first side's vectors."""
    vectors, times = {}, {name: [] for name in sides}
    for encode in sides.values():
        encode(posts[:2])
    for name in [*sides] * rounds:  # in turns, so that a slow minute hits all alike
        times[name].append(seconds(lambda name=name: vectors.update({name: sides[name](posts)})))
    medians = {name: statistics.median(taken) for name, taken in times.items()}
    for name, taken in medians.items():
        cosine = (vectors[name] * next(iter(vectors.values()))).sum(1).mean()
        print(f"  {name}: {taken:.2f} s, {len(posts) / taken:.1f} posts/s, cosine {cosine:.4f}")
    return medians


def minilm():
    """all-MiniLM-L6-v2 on every 26th post of jqueryui"""
    from sentence_transformers import SentenceTransformer

    posts, ours = forum("jqueryui").questions[::26], Finder().encoder
    model = SentenceTransformer(MINILM, device="cpu")
    published = _published_int8(model.tokenizer)
    sides = {
        "SentenceTransformer.encode": lambda some: model.encode([post.text for post in some]),
        "float32": ours.encode,
        "published int8": lambda some: published([post.text for post in some]),
        "--fast": lambda some: ours.encode(some, fast=True),
    }
    peer, plain, theirs, fast = _race(sides, posts, 3).values()
    print(f"  float32: {peer / plain:.2f}x (target 1.75x)")
    print(f"  --fast: {theirs / fast:.2f}x the published file (target 1.2x)")
    print(f"  --fast: {peer / fast:.2f}x SentenceTransformer.encode")


def granite():
    """granite-embedding-small-english-r2 on every 78th post of jqueryui"""
    ours = Finder(GRANITE, fast=True).encoder
    sides = {"float32": ours.encode, "--fast": lambda some: ours.encode(some, fast=True)}
    _race(sides, forum("jqueryui").questions[::78], 1)

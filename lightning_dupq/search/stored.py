"""What an index's files hold: posts as JSON Lines, and rows and networks as safetensors."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import safetensors.torch
from scipy import sparse
from torch import Tensor

from lightning_dupq.corpus import Question
from lightning_dupq.models.base import restore
from lightning_dupq.models.finder.catalogue import TEXT_VIEWS, Catalogue
from lightning_dupq.models.finder.finder import Finder
from lightning_dupq.models.finder.fusion import Fusion
from lightning_dupq.models.finder.networks import Networks
from lightning_dupq.models.finder.similarities import Rows
from lightning_dupq.nn.encoders.encoding import best_device
from lightning_dupq.nn.parts import Part, describe, rebuild
from lightning_dupq.search.folder import Writers

_NETWORKS = ("encoder", "title_body", "reranker")


def contents(
    finder: Finder, catalogue: Catalogue, fitted_on: int
) -> tuple[dict[str, Any], Writers]:
    """The index holds its own networks and weights, so no later download or release changes it."""
    settings = {
        "posts": len(catalogue.posts),
        "fitted_on": fitted_on,
        "burstiness": catalogue.burstiness,
        "threshold": finder.networks.threshold,
        "model": finder.name,
        "finder": {name: getattr(finder, name) for name in ("fast", "tune", "without", "seed")},
        "fusion": asdict(finder.fusion),
    }
    writers = {"posts.jsonl": partial(_write_posts, catalogue.posts)}
    for view, similarity in catalogue.similarities.items():
        writers[f"{view}_rows.safetensors"] = partial(_write_rows, similarity.rows)
    if catalogue.crowding is not None:
        writers["crowding.safetensors"] = partial(_write_rows, catalogue.crowding)
    for name in _NETWORKS:
        if (network := getattr(finder.networks, name)) is not None:
            writers[f"{name}.safetensors"] = partial(_write_network, network)
    return settings, writers


def read(settings: dict[str, Any], files: dict[str, Path]) -> tuple[Finder, Catalogue, int]:
    networks = {
        name: _read_network(path, whole_model=name == "reranker")
        for name in _NETWORKS
        if (path := files.get(f"{name}.safetensors"))
    }
    for name in networks.keys() - {"title_body"}:
        networks[name].to(best_device())
    finder = Finder(
        Networks(**networks, threshold=settings["threshold"]), fusion=Fusion(**settings["fusion"])
    )
    # Set afterwards: searching an index built with --fast needs no ONNX Runtime.
    finder.name = settings["model"]
    for name in ("fast", "tune", "without", "seed"):
        setattr(finder, name, settings["finder"][name])
    rows = {
        view: _read_rows(path)
        for view in TEXT_VIEWS
        if (path := files.get(f"{view}_rows.safetensors"))
    }
    crowding = _read_rows(path) if (path := files.get("crowding.safetensors")) else None
    posts = _read_posts(files["posts.jsonl"])
    return finder, Catalogue(posts, rows, crowding, settings["burstiness"]), settings["fitted_on"]


def _write_posts(posts: Sequence[Question], path: Path) -> None:
    with path.open("w", encoding="utf-8") as stream:
        for post in posts:
            date = post.date and post.date.isoformat()
            record = {"id": post.id, "title": post.title, "body": post.body, "date": date}
            stream.write(json.dumps(record) + "\n")


def _read_posts(path: Path) -> tuple[Question, ...]:
    with path.open(encoding="utf-8") as stream:
        return tuple(
            Question(
                p["id"], p["title"], p["body"], p["date"] and datetime.fromisoformat(p["date"])
            )
            for p in map(json.loads, stream)
        )


def _write_rows(rows: Rows, path: Path) -> None:
    arrays = {"dense": rows}
    if sparse.issparse(rows):
        arrays = {name: np.asarray(getattr(rows, name)) for name in ("data", "indices", "shape")}
        # Most hashed terms never occur, so only the columns in use are stored.
        sizes = np.diff(rows.indptr)
        arrays |= {"columns": np.flatnonzero(sizes), "sizes": sizes[sizes > 0]}
    safetensors.numpy.save_file(arrays, path)


def _read_rows(path: Path) -> Rows:
    arrays = safetensors.numpy.load_file(path)
    if "dense" in arrays:
        return arrays["dense"]
    ends = np.zeros(arrays["shape"][1] + 1, arrays["sizes"].dtype)
    ends[arrays["columns"] + 1] = arrays["sizes"]
    parts = arrays["data"], arrays["indices"], ends.cumsum(dtype=ends.dtype)
    rows = sparse.csc_array(parts, tuple(arrays["shape"]))
    rows.check_format()  # scipy's kernels trust the indices
    return rows


def _write_network(network: Part, path: Path) -> None:
    state = network.state_dict()
    tensors = {k: v.cpu().clone().contiguous() for k, v in state.items() if isinstance(v, Tensor)}
    rest = {key: value for key, value in state.items() if key not in tensors}
    header = json.dumps({"description": describe(network), "state": rest})
    safetensors.torch.save_file(tensors, path, {"network": header})


def _read_network(path: Path, whole_model: bool) -> Any:
    with safetensors.safe_open(path, "pt") as source:
        header = json.loads(source.metadata()["network"])
    state = header["state"] | safetensors.torch.load_file(path)
    if whole_model:
        return restore(header["description"], state)
    network = rebuild(header["description"])
    network.load_state_dict(state)
    return network.eval()

"""Read an index of format 1 into memory. Its first change writes it out in the current format."""

import hashlib
import json
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from lightning_dupq.corpus import Question
from lightning_dupq.retrieval.arrays import Network, read_arrays
from lightning_dupq.retrieval.catalogue import Catalogue, Reader
from lightning_dupq.retrieval.encoders.transformer import OnnxSettings
from lightning_dupq.retrieval.faq import COSINE_ALONE, FaqRanker
from lightning_dupq.retrieval.fusion import Fusion
from lightning_dupq.retrieval.groups import NO_LINKS, Groups
from lightning_dupq.retrieval.ranker import Ranker
from lightning_dupq.retrieval.timeline import Timeline, entries, places_in_order
from lightning_dupq.retrieval.views import SECOND_STAGE
from lightning_dupq.retrieval.views.base import Rows, View
from lightning_dupq.retrieval.views.characters import CharactersView
from lightning_dupq.retrieval.views.encoder import CosineView, EncoderView
from lightning_dupq.retrieval.views.novelty import NoveltyView
from lightning_dupq.retrieval.views.order import OrderView
from lightning_dupq.retrieval.views.title_body import TitleBodyView
from lightning_dupq.retrieval.views.words import WordsView
from lightning_dupq.search import networks
from lightning_dupq.search.changes import first_contents
from lightning_dupq.search.contents import Contents
from lightning_dupq.search.folder import data_file
from lightning_dupq.search.settings import Recipe


def read(folder: Path, manifest: dict[str, Any]) -> Contents:
    """With the views and weights that it has, so no second stage and no boilerplate."""
    files = {role.split(".")[0]: _verified(folder, n) for role, n in manifest["files"].items()}
    posts, finder = _posts(files["posts"]), manifest["finder"]
    reader = Reader(networks.start_encoder(_encoder(files["encoder"])), finder["fast"])
    timeline = Timeline.of(entries(posts, places_in_order(posts)))
    groups, without = Groups(NO_LINKS, timeline), tuple(finder["without"])
    ranker: Ranker
    if manifest["threshold"] is not None:
        catalogue = Catalogue(
            reader, {"encoder": CosineView().rebuilt(_rows(files["encoder_rows"]))}, timeline
        )
        ranker = FaqRanker(catalogue, groups, COSINE_ALONE, answers_from=manifest["threshold"])
    else:
        views = _views(files, manifest["burstiness"], len(posts))
        catalogue = Catalogue(reader, {view.name: view for view in views}, timeline)
        reranker = None
        if "reranker" in files:
            reranker = networks.start_reranker(Network.read(files["reranker"]))
        fusion = Fusion.from_json(manifest["fusion"])
        ranker = Ranker(catalogue, groups, fusion, without=without, reranker=reranker)
    without += tuple(view.name for view in SECOND_STAGE)
    recipe = Recipe(manifest["model"], finder["fast"], finder["tune"], without, finder["seed"])
    contents = first_contents(ranker, posts, [], recipe)
    contents.database.set("fitted_on", manifest["fitted_on"])
    contents.database.flag_format_1((post.id for post in posts), True)
    return contents


def _views(files: dict[str, Path], burstiness: float | None, count: int) -> list[View]:
    text: list[View] = [EncoderView(), WordsView(), CharactersView()]
    if "title_body" in files:
        bag = Network.read(files["title_body"])
        words, embeddings = bag.header["state"]["_extra_state"], bag.tensors["embedding.weight"]
        text.append(TitleBodyView.of(words, embeddings[1:]))
    views = [view.rebuilt(_rows(files[f"{view.name}_rows"])) for view in text]
    if "crowding" in files:
        views.append(NoveltyView().rebuilt(_rows(files["crowding"])))
    if burstiness is not None:
        views.append(OrderView.of(burstiness).rebuilt(np.zeros(count, OrderView.dtype)))
    return views


def _encoder(path: Path) -> Network:
    """A BERT can run on ONNX Runtime as it is. Any other encoder stays in torch."""
    from lightning_dupq.retrieval.encoders import bert_graph  # onnx is slow to import

    network = Network.read(path)
    description = network.header["description"]
    if description["class"] == "Transformer":
        config = json.loads(network.header["state"]["_extra_state"]["config"])
        if bert_graph.supports(config):
            limit = min(description["arguments"]["max_tokens"], config["max_position_embeddings"])
            settings = OnnxSettings(dim=config["hidden_size"], token_limit=limit, prompt="")
            header = {**network.header, "onnx": settings}
            return bert_graph.with_graphs(Network(header, network.tensors))
    return network


def _verified(folder: Path, name: str) -> Path:
    """Files are named by their hash."""
    path = data_file(folder, name)
    with path.open("rb") as stream:
        if not path.stem.endswith(hashlib.file_digest(stream, "sha256").hexdigest()[:20]):
            raise ValueError(f"{name} has changed")
    return path


def _posts(path: Path) -> list[Question]:
    with path.open(encoding="utf-8") as stream:
        records = list(map(json.loads, stream))
    dates = [record["date"] and datetime.fromisoformat(record["date"]) for record in records]
    return [
        Question(r["id"], r["title"], r["body"], d) for r, d in zip(records, dates, strict=True)
    ]


def _rows(path: Path) -> Rows:
    arrays, _ = read_arrays(path)
    if "dense" in arrays:
        return arrays["dense"]
    # Sparse rows are stored by column, with only the columns that are in use.
    ends = np.zeros(arrays["shape"][1] + 1, arrays["sizes"].dtype)
    ends[arrays["columns"] + 1] = arrays["sizes"]
    parts = arrays["data"], arrays["indices"], ends.cumsum(dtype=ends.dtype)
    rows = sparse.csc_array(parts, tuple(arrays["shape"]))
    rows.check_format()  # scipy's kernels trust the indices
    return rows

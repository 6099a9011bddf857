"""Format 2: what each of an index's files holds. docs/index.md describes it for users."""

import json
import logging
import sqlite3
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from lightning_dupq.errors import DupqError
from lightning_dupq.retrieval.arrays import Network, prefixed, read_arrays, under, write_arrays
from lightning_dupq.retrieval.catalogue import Catalogue, Reader
from lightning_dupq.retrieval.faq import FaqRanker
from lightning_dupq.retrieval.fusion import Fusion
from lightning_dupq.retrieval.groups import NO_LINKS, Groups
from lightning_dupq.retrieval.ranker import Ranker
from lightning_dupq.retrieval.timeline import ENTRY, Timeline
from lightning_dupq.retrieval.views import CLASSES
from lightning_dupq.search import folder as index_folder
from lightning_dupq.search import format1, networks
from lightning_dupq.search.contents import Contents
from lightning_dupq.search.database import Database, VerdictRow
from lightning_dupq.search.folder import FileEntry
from lightning_dupq.text.boilerplate import Boilerplate

log = logging.getLogger(__name__)

_DAMAGE = (OSError, KeyError, TypeError, ValueError, AttributeError, sqlite3.DatabaseError)


def open_contents(folder: Path) -> Contents:
    """Readers take no lock. One that a writer overtakes starts again on the new version."""
    while True:
        manifest = index_folder.read_manifest(folder)
        try:
            read = format1.read if manifest["format_version"] == 1 else _read
            return read(folder, manifest)
        except PermissionError:
            raise
        except _DAMAGE as error:
            if index_folder.read_manifest(folder) == manifest:
                raise index_folder.damaged(folder, error) from error


def _read(folder: Path, manifest: dict[str, Any]) -> Contents:
    database = Database.open(index_folder.data_file(folder, manifest["database"]))
    files = {role: index_folder.verified(folder, e) for role, e in manifest["files"].items()}
    arrays, metadata = read_arrays(files["rows"])
    settings = json.loads(metadata["ranker"])
    boilerplate = None
    if "boilerplate" in arrays:
        boilerplate = Boilerplate(frozenset(arrays["boilerplate"].tolist()))
    encoder = networks.start_encoder(Network.read(files["encoder"]))
    views = [CLASSES[name].load(under(name, arrays)) for name in settings["views"]]
    catalogue = Catalogue(
        Reader(encoder, settings["fast"], boilerplate),
        {view.name: view for view in views},
        Timeline.of(arrays["timeline"].view(ENTRY)),
    )
    parts = catalogue, Groups(NO_LINKS, catalogue.timeline), Fusion.from_json(settings["fusion"])
    if settings["threshold"] is not None:
        return Contents.read(database, FaqRanker(*parts, answers_from=settings["threshold"]))
    reranker = None
    if "reranker" in files:
        reranker = networks.start_reranker(Network.read(files["reranker"]))
    ranker = Ranker(*parts, without=tuple(settings["without"]), reranker=reranker)
    return Contents.read(database, ranker)


def reconnected(contents: Contents, folder: Path) -> Contents:
    """Under the folder's lock: its current contents, with a connection of their own."""
    manifest = index_folder.read_manifest(folder)
    if manifest["format_version"] == 1:
        return replace(contents, database=contents.database.copy_to_memory())
    path = index_folder.data_file(folder, manifest["database"])
    return replace(contents, database=Database.open(path))


def write(contents: Contents, folder: Path, kept: dict[str, FileEntry] | None = None) -> None:
    """Under the folder's lock: replace what it holds. `kept` are files of it that still serve."""
    with index_folder.new_version(folder) as manifest:
        path = index_folder.new_file(folder, "posts", "sqlite")
        with closing(Database.create(path)) as database:
            ranker = contents.compacted(database).ranker
        files = dict(kept or {})
        stored = {"encoder": ranker.catalogue.reader.encoder, "reranker": ranker.reranker}
        for role, model in stored.items():
            if model is not None and role not in files:
                model.network.write(file := index_folder.new_file(folder, role, "safetensors"))
                files[role] = index_folder.seal(file)
        _write_rows(ranker, file := index_folder.new_file(folder, "rows", "safetensors"))
        manifest |= {"database": path.name, "files": files | {"rows": index_folder.seal(file)}}


def _write_rows(ranker: Ranker, path: Path) -> None:
    catalogue, reader = ranker.catalogue, ranker.catalogue.reader
    arrays = {"timeline": catalogue.timeline.entries.view(np.uint8)}
    if reader.boilerplate is not None:
        arrays["boilerplate"] = np.array(sorted(reader.boilerplate.hashes), np.int64)
    for view in catalogue.views.values():
        arrays |= prefixed(type(view).__name__, view.arrays())
    settings = {
        "views": [type(view).__name__ for view in catalogue.views.values()],
        "fast": reader.fast,
        "without": ranker.without,
        "threshold": ranker.threshold,
        "fusion": asdict(ranker.fusion),
    }
    write_arrays(path, arrays, {"ranker": json.dumps(settings)})


def verdicts_in(folder: Path) -> list[VerdictRow]:
    """Under the folder's lock: those of the index that is about to be replaced, damaged or not."""
    try:
        paths = [index_folder.data_file(folder, index_folder.read_manifest(folder)["database"])]
    except (DupqError, KeyError, TypeError, ValueError):
        paths = index_folder.databases(folder)
    verdicts = []
    for path in filter(Path.exists, paths):
        try:
            with closing(Database.open(path)) as database:
                verdicts += database.verdict_rows()
        except sqlite3.OperationalError as error:
            if "no such table" not in str(error):  # a killed first build may leave an empty file
                raise
        except sqlite3.DatabaseError:
            kept = path.rename(path.with_name(f"damaged-{path.name}"))
            log.warning("The old index's verdicts cannot be read. Its database is now %s.", kept)
    return verdicts

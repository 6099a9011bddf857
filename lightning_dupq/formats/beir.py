"""CQADupStack in BEIR's form: `corpus.jsonl`, `queries.jsonl` and `qrels/test.tsv`."""

from dataclasses import replace
from pathlib import Path

from lightning_dupq.corpus import Forum
from lightning_dupq.formats.files import find_file, require_file
from lightning_dupq.formats.posts import POSTS, TableOptions, read_links, to_questions
from lightning_dupq.formats.tables import read_rows

_QUERIES = replace(POSTS, names={**POSTS.names, "title": ("text",), "body": ()})


def recognises(path: Path) -> bool:
    return find_file(path, "corpus.jsonl") is not None


def read(path: Path, name: str, options: TableOptions) -> Forum:
    fix = "Run `dupq download cqadupstack-beir`."
    corpus = to_questions(read_rows(require_file(path, "corpus.jsonl", fix), POSTS))
    queries = to_questions(read_rows(require_file(path, "queries.jsonl", fix), _QUERIES))
    # Ids are the forum's own, so a query that is in the corpus too is the same question.
    listed = {question.id for question in corpus}
    queries = [query for query in queries if query.id not in listed]
    links = read_links(find_file(path / "qrels", "test.tsv"))
    return Forum.build(name, corpus + queries, links, query_only=(query.id for query in queries))

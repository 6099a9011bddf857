"""The view `words`."""

from collections.abc import Iterator, Sequence

import Stemmer

from lightning_dupq.corpus import Question
from lightning_dupq.retrieval.views.terms import TermView
from lightning_dupq.text.words import tokenize

_MAX_CHARS = 5000
# Lucene's English list. These words would only slow a query.
_STOP_WORDS = frozenset(
    """a an and are as at be but by for if in into is it no not of on or such that the their then
    there these they this to was will with""".split()  # noqa: SIM905
)


class WordsView(TermView):
    """Stemmed words, with the title's counted twice."""

    name = "words"

    def terms(self, posts: Sequence[Question]) -> Iterator[list[str]]:
        stem = Stemmer.Stemmer("english").stemWords
        for post in posts:
            words = tokenize(f"{post.title} {post.text}"[:_MAX_CHARS])
            yield stem([word for word in words if word not in _STOP_WORDS])

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics.pairwise import cosine_similarity
from torch.testing import assert_close

from lightning_dupq.corpus import Question
from lightning_dupq.evaluation import evaluate
from lightning_dupq.models import Finder
from lightning_dupq.models.finder import chronology, title_body
from lightning_dupq.models.finder import finder as finder_module
from lightning_dupq.models.finder.catalogue import VIEWS
from lightning_dupq.models.finder.fusion import Examples, Fusion, fit_weights
from lightning_dupq.models.finder.similarities import DenseSimilarity, TfidfSimilarity, word_counts
from lightning_dupq.models.mv_dase import gcca
from lightning_dupq.nn.encoders import Transformer
from lightning_dupq.nn.encoders.int8 import Int8
from tests.builders import WORDS, make_forum

FORUM = make_forum(size=560, duplicates=60)
RNG = np.random.default_rng(0)


def test_similarities_equal_the_plain_formulas():
    counts = word_counts(FORUM.questions)
    plain = cosine_similarity(TfidfTransformer().fit_transform(sparse.csr_matrix(counts)))
    assert TfidfSimilarity(counts)(counts[:9]) == pytest.approx(plain[:9] ** 0.5, abs=1e-5)
    vectors = RNG.normal(1, size=(50, 8)).astype("f4")
    plain = cosine_similarity(vectors - vectors.sum(0) / 100)
    assert DenseSimilarity(vectors)(vectors[:9]) == pytest.approx(plain[:9], abs=1e-5)


def test_a_shortlisted_search_finds_the_plain_best_with_their_scores(tiny_bert, monkeypatch):
    finder = Finder(tiny_bert)
    catalogue = finder.fit(make_forum(size=1200).questions)
    plain = [finder.search(catalogue, query, 1) for query in catalogue.posts[::100]]
    monkeypatch.setattr(finder_module, "_SHORTLIST", 20)
    for query, expected in zip(catalogue.posts[::100], plain, strict=True):
        scores = finder.search(catalogue, query, 1)
        kept = np.isfinite(scores)
        assert (kept.sum(), scores.argmax()) == (30, expected.argmax())
        assert scores[kept] == pytest.approx(expected[kept], abs=1e-4)


@pytest.mark.parametrize(
    ("posts", "dropped"),
    [
        (FORUM.questions, set()),
        ([replace(q, body="") for q in FORUM.questions], {"title_body"}),
        ([replace(q, date=None) for q in FORUM.questions], {"order"}),
        ([replace(q, id=f"{q.id}f", date=None) for q in FORUM.questions], {"novelty", "order"}),
        (FORUM.questions[:1], {"title_body", "novelty", "order"}),
    ],
)
def test_views_without_anything_to_learn_from_drop_out(tiny_bert, posts, dropped):
    finder = Finder(tiny_bert)
    assert set(VIEWS) - set(finder.views(finder.fit(posts))) == dropped


def test_scores_do_not_depend_on_labels(tiny_bert):
    fewer = replace(FORUM, links=FORUM.links[:5])
    whole, part = (evaluate(Finder(tiny_bert), forum.task("earlier")) for forum in (FORUM, fewer))
    assert whole.metrics["map"] > 0.5
    assert whole.top_scores[:5] == pytest.approx(part.top_scores, abs=1e-5)


def test_titles_teach_which_words_go_together():
    """No title shares a word with any body, so only learning can match them."""
    topics = [RNG.choice(40, 3, replace=False) for _ in range(2100)]
    posts = [
        Question("", " ".join(WORDS[w] for w in topic), " ".join(WORDS[40 + w] for w in topic))
        for topic in topics
    ]
    encoder = title_body.learn_bag_of_words(posts[:2048], seed=0)
    titles = encoder.embed([replace(post, body="") for post in posts[2048:]])
    bodies = encoder.embed([replace(post, title="") for post in posts[2048:]])
    assert ((titles @ bodies.T).argmax(1).numpy() == np.arange(52)).mean() > 0.8


def test_tuning_moves_only_the_top_layers(tiny_bert):
    before, after = Finder(tiny_bert), Finder(tiny_bert, tune=True)
    after.fit(FORUM.questions)
    old, new = (dict(finder.networks.encoder.named_parameters()) for finder in (before, after))
    once = {name: value.clone() for name, value in new.items()}
    after.fit(FORUM.questions)
    assert_close(dict(after.networks.encoder.named_parameters()), once)  # not tuned twice over
    moved = [name for name in old if not old[name].equal(new[name])]
    assert moved
    assert all(".layer." in name for name in moved)


def test_neighbourhoods_keep_clusters_together():
    clusters = RNG.permutation(np.arange(64) % 2)
    groups = title_body.neighbourhoods(RNG.normal(size=(64, 5)) + 9 * clusters[:, None], 8, RNG)
    assert sorted(row for group in groups for row in group) == list(range(64))
    assert all(len(set(clusters[group])) == 1 for group in groups)


def test_burstiness_tells_drifting_topics_from_lasting_ones():
    noise = RNG.normal(size=(560, 16)).astype("f4")
    lasting, drifting = (
        chronology.measure_burstiness(DenseSimilarity(vectors))
        for vectors in (noise, noise.cumsum(0))
    )
    assert lasting < 0.2 < 0.5 < drifting


@pytest.mark.parametrize("positions", [np.arange(560), np.array([0, 3, 255, 256, 559])])
def test_crowding_in_blocks_equals_the_plain_formula(positions, monkeypatch):
    monkeypatch.setattr(chronology, "_CROWD_WINDOW", 100)
    similarity = DenseSimilarity(RNG.normal(size=(560, 8)).astype("f4"))
    cosines = similarity(similarity.rows).clip(0)
    plain = [np.sort(cosines[n, max(0, n - 100) : n])[-10:].sum() / 10 for n in positions]
    assert chronology.measure_crowding(similarity, positions) == pytest.approx(plain, abs=1e-5)


def test_fusion_recovers_known_weights():
    features = {name: RNG.normal(size=(3000, 8)).astype("f4") for name in ("a", "b", "c.part")}
    chosen = (2 * features["a"] - features["b"] + RNG.gumbel(size=(3000, 8))).argmax(1)
    examples = Examples("f", features, np.eye(8, dtype="f4")[chosen], np.zeros((3000, 8), "f4"))
    assert fit_weights([examples]) == pytest.approx({"a": 2, "b": -1, "c.part": 0}, abs=0.12)
    assert list(fit_weights([examples], without=["c"])) == ["a", "b"]


def test_a_learned_fusion_carries_over(tiny_bert, tmp_path):
    Fusion.learn([Finder(tiny_bert).examples(FORUM)], tiny_bert).save(tmp_path / "fusion.json")
    finder = Finder(tiny_bert, fusion=tmp_path / "fusion.json")
    assert evaluate(finder, make_forum(seed=5).task()).metrics["map"] > 0.8
    assert finder.protocol()["fusion_learned_on"] == ["forum"]


def test_a_fusion_serves_views_that_it_never_knew():
    sets = [
        {"without": [], "weights": {"encoder": 3, "title_body": 1}},
        {"without": ["title_body"], "weights": {"encoder": 1, "words": 1}},
    ]
    fusion = Fusion([], "", sets)
    assert fusion.weights(VIEWS) == {"encoder": 0.75, "title_body": 0.25}
    assert fusion.weights(["encoder", "words", "novelty"]) == {"encoder": 0.5, "words": 0.5}


@pytest.mark.parametrize("pooling", ["mean", "first"])
def test_int8_agrees_with_float32(tiny_bert, pooling):
    encoder = Transformer(tiny_bert, pooling)
    encoder.prepare()
    posts = [*FORUM.questions[:80], Question("long", "bab " * 100)]
    plain, fast = encoder.embed(posts), Int8(encoder).embed(posts)
    assert (fast - plain).abs().max() < 0.01
    assert all(part.training for part in encoder.modules())  # the export leaves the mode alone
    # A random BERT's vectors are all alike, so compare what sets each apart too.
    assert cosine_similarity(fast - fast.mean(0), plain - plain.mean(0)).diagonal().min() > 0.9


def test_gcca_finds_what_the_views_share():
    shared = RNG.normal(size=(500, 1))
    views = [
        np.hstack([shared, 3 * RNG.normal(size=(500, 3))]) @ RNG.normal(size=(4, 9)) for _ in "ab"
    ]
    found = np.hstack(views) @ gcca(views, dim=1, regularization=0.001)
    assert abs(np.corrcoef(found[:, 0], shared[:, 0])[0, 1]) > 0.95

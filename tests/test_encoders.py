import numpy as np
import pytest
import torch
from torch.testing import assert_close

from lightning_dupq.corpus import Question
from lightning_dupq.errors import DupqError
from lightning_dupq.nn import encoders, lstm
from lightning_dupq.text.vectors import FastText, VectorFile
from tests.builders import make_forum, write_lines
from tests.references import PackedBiLSTM, padded_max_pooling

QUESTIONS = make_forum(size=300).questions
MAKERS = {
    "bilstm": lambda _: encoders.BiLSTM(8, 6),
    "cnn": lambda _: encoders.CNN(8, 4),
    "lstm_cnn": lambda _: encoders.LSTMCNN(8, 5, 4),
    "max": lambda _: encoders.MaxPooling(8),
    "max_min": lambda _: encoders.MaxMinPooling(8),
    "averaging": lambda _: encoders.DeepAveraging(8, 6),
    "first": lambda name: encoders.Transformer(name, "first"),
    "mean": lambda name: encoders.Transformer(name, "mean"),
}


def prepared(encoder):
    encoder.prepare(QUESTIONS)
    return encoder


def gradients(module, output):
    torch.manual_seed(1)
    parameters = [parameter for parameter in module.parameters() if parameter.requires_grad]
    return torch.autograd.grad((output * torch.randn_like(output)).sum(), parameters)


@pytest.mark.parametrize("kind", MAKERS)
def test_a_vector_does_not_depend_on_its_batch(kind, tiny_bert):
    encoder = prepared(MAKERS[kind](tiny_bert)).eval()
    questions = [*QUESTIONS[:6], Question("empty", ""), Question("long", "bab " * 999)]
    together = encoder(questions)
    assert together.shape == (8, encoder.dim)
    assert together.isfinite().all()
    assert_close(together, torch.cat([encoder([question]) for question in questions]))
    assert encoder.encode_pairs([tuple(questions[:2])]).shape == (1, encoder.pair_dim)


def test_bilstm_equals_a_packed_sequence():
    encoder = prepared(encoders.BiLSTM(8, 6))
    packed, questions = PackedBiLSTM(encoder), [*QUESTIONS, Question("title only", "bab")]
    assert_close(encoder(questions), packed(questions))
    assert_close(
        gradients(encoder, encoder(questions)),
        gradients(packed, packed(questions)),
        atol=1e-4,
        rtol=1e-4,
    )


def test_the_cpu_and_gpu_lstm_paths_agree_word_by_word():
    encoder = prepared(encoders.BiLSTM(8, 6, frozen=False))
    packing = lstm.Packing.of([encoder.token_ids(q.text) for q in QUESTIONS[:30]], "cpu")
    ours, theirs = (
        path(encoder.lstm, encoder.embedding, packing)
        for path in (lstm.bilstm_states, lstm.library_states)
    )
    assert_close(ours, theirs)
    assert_close(gradients(encoder, ours), gradients(encoder, theirs), atol=1e-4, rtol=1e-4)


def test_max_pooling_equals_a_padded_embedding():
    encoder = prepared(encoders.MaxPooling(20))
    fast, plain = encoder(QUESTIONS), padded_max_pooling(encoder, QUESTIONS)
    assert torch.equal(fast, plain)
    assert_close(gradients(encoder, fast), gradients(encoder, plain))


def test_max_min_pooling_concatenates_both():
    encoder = prepared(encoders.MaxMinPooling(20))
    words = encoder.embedding.weight[encoder.token_ids(QUESTIONS[0].text)]
    assert torch.equal(encoder(QUESTIONS)[0], torch.cat([words.amax(0), words.amin(0)]))


def test_transformer_equals_hugging_face_and_trains_only_its_top(tiny_bert):
    from transformers import AutoModel, AutoTokenizer

    encoder = prepared(encoders.Transformer(tiny_bert, "first", trained_layers=1, max_tokens=9))
    assert encoder.model.training
    trained = [name for name, value in encoder.named_parameters() if value.requires_grad]
    assert trained
    assert all(".layer.1." in name for name in trained)
    tokens = AutoTokenizer.from_pretrained(tiny_bert)(
        [q.text for q in QUESTIONS],
        padding=True,
        truncation=True,
        max_length=9,
        return_tensors="pt",
    )
    expected = AutoModel.from_pretrained(tiny_bert)(**tokens).last_hidden_state[:, 0]
    assert_close(encoder.eval()(QUESTIONS), expected)


def test_a_pair_is_cut_equally(tiny_bert):
    encoder = prepared(encoders.Transformer(tiny_bert, max_tokens=3))
    (pair,) = encoder.tokenize_pairs([(Question("1", "bab " * 20), Question("2", "cab " * 9))])
    tokens = " ".join(map(encoder.tokenizer.id_to_token, pair.ids))
    assert tokens == "[CLS] bab bab bab [SEP] cab cab cab [SEP]"
    assert pair.type_ids == [0] * 5 + [1] * 4


def test_gradient_caching_gives_the_plain_gradients_and_keeps_no_activations(tiny_bert):
    found, kept = {}, {}
    for recompute in (False, True):
        encoder = prepared(encoders.Transformer(tiny_bert, recompute=recompute))
        sizes = []
        torch.manual_seed(0)  # dropout is on, and must repeat in the second pass
        with torch.autograd.graph.saved_tensors_hooks(
            lambda saved, sizes=sizes: (sizes.append(saved.numel()), saved)[1], lambda saved: saved
        ):
            vectors = encoder(QUESTIONS)
        found[recompute], kept[recompute] = gradients(encoder, vectors), sum(sizes)
    assert_close(found[True], found[False])
    assert kept[True] < kept[False] / 50


def test_a_model_that_cannot_be_fetched_names_the_fix():
    with pytest.raises(DupqError, match=r"Cannot load the model 'no/such'.*folder"):
        encoders.Transformer("no/such").prepare()


def test_fasttext_is_finite_everywhere_and_repeats():
    sentences = [question.text.split() for question in QUESTIONS]
    words = sorted({word for sentence in sentences for word in sentence})
    for subwords in (True, False):
        source = FastText(epochs=1, subwords=subwords, buckets=1000)
        vectors = source(sentences, words, 10)
        assert np.isfinite(vectors).all()
        assert (np.abs(vectors).sum(1) > 0).all()
        assert np.array_equal(vectors, source(sentences[::-1], words, 10))


@pytest.mark.parametrize("header", [[], ["2 2"]])
def test_glove_and_vec_files(tmp_path, header):
    source = VectorFile(str(write_lines(tmp_path / "v.txt", [*header, "tea 1 2", "2 3 4"])))
    assert source([], ["2", "milk", "tea"], 2).tolist() == [[3, 4], [0, 0], [1, 2]]
    with pytest.raises(DupqError, match=r"v\.txt, line \d: expected 3 numbers.*embedding_dim"):
        source([], ["tea"], 3)


@pytest.mark.parametrize("pooling", ["mean", "first"])
def test_a_core_per_bucket_gives_the_plain_vectors(tiny_bert, pooling):
    encoder, threads = encoders.Transformer(tiny_bert, pooling), torch.get_num_threads()
    encoder.prepare()
    posts = make_forum(size=100 * threads).questions  # over two buckets a thread
    threaded = encoder.embed(posts)
    assert (encoder.training, torch.get_num_threads()) == (True, threads)
    assert_close(threaded, torch.nn.functional.normalize(encoder.eval()(posts)))

"""A MiniLM training step on 32 titles and bodies of 128 tokens, with all its weights trained."""

import statistics
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import pytorch_lightning
import torch

from benchmarks.common import compare, forum
from lightning_dupq import MINILM, console
from lightning_dupq.corpus import Forum
from lightning_dupq.data import UnlabelledForum
from lightning_dupq.data.unlabelled import PostBatch
from lightning_dupq.models import TitleBody
from lightning_dupq.nn.encoders import Transformer
from lightning_dupq.nn.precision import computing_in, has_bf16
from tests.builders import quiet_trainer, write_folder

PAIRS, TOKENS, STEPS = 32, 128, 4


def posts():
    return [post for post in forum("jqueryui").questions[::50] if post.body][:PAIRS]


def our_model(dropout):
    encoder = Transformer(max_tokens=TOKENS)
    encoder.prepare()
    return TitleBody(encoder, dropout=dropout, optimizer=torch.optim.AdamW).train(dropout)


def bf16():
    """MiniLM in bf16 beside float32: a training step without dropout, and encoding"""
    if not has_bf16("cpu"):
        print("  This CPU has no bfloat16 instructions, so there is nothing to measure.")
        return
    model, batch = our_model(dropout=False), PostBatch(posts(), range(PAIRS))
    optimizer = model.configure_optimizers()

    def step(precision):
        with computing_in(precision, model.device):
            loss = model.training_step(batch)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    compare("a step in float32", lambda: step("float32"), lambda: step("bf16"), target=1.7)
    texts, encode = [post.text for post in forum("jqueryui").questions[:256]], model.encoder.encode
    compare("encoding in float32", lambda: encode(texts), lambda: encode(texts, "bf16"), 1.7, 3)


class Laps:
    """Times from the end of one step to the end of the next, so loading a batch counts too."""

    def __init__(self):
        self.marks = []

    def mark(self):
        self.marks.append((time.perf_counter(), time.process_time()))

    def medians(self):
        """Wall and CPU seconds. The first step only starts the clock."""
        clocks = zip(*self.marks, strict=True)
        return [statistics.median(b - a for a, b in pairwise(c)) for c in clocks]


def _their_laps(folder):
    import sentence_transformers as library
    from datasets import Dataset
    from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss
    from transformers import TrainerCallback

    class Timing(TrainerCallback):
        def on_step_end(self, *arguments, **options):
            laps.mark()

    laps, model = Laps(), library.SentenceTransformer(MINILM, device="cpu")
    model.max_seq_length = TOKENS
    settings = library.SentenceTransformerTrainingArguments(
        folder,
        per_device_train_batch_size=PAIRS,
        max_steps=STEPS,
        max_grad_norm=0,  # we do not clip either
        use_cpu=True,
        save_strategy="no",
        logging_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    pairs = {"title": [post.title for post in posts()], "body": [post.body for post in posts()]}
    library.SentenceTransformerTrainer(
        model,
        settings,
        Dataset.from_dict(pairs),
        loss=MultipleNegativesRankingLoss(model),
        callbacks=[Timing()],
    ).train()
    return laps


def _our_laps(folder, dropout):
    laps = Laps()
    timing = pytorch_lightning.callbacks.LambdaCallback(on_train_batch_end=lambda *_: laps.mark())
    write_folder(Path(folder), Forum.build("pairs", posts()))
    trainer = quiet_trainer(max_steps=STEPS, enable_checkpointing=False, callbacks=[timing])
    trainer.fit(our_model(dropout), UnlabelledForum(folder, "pairs", batch_size=PAIRS))
    return laps


def beside_sentence_transformers():
    """MiniLM on the same 32 pairs, with the in-batch softmax and AdamW, each in its own trainer"""
    console.start()  # which silences Lightning's advice
    with tempfile.TemporaryDirectory() as folder:
        wall, cpu = _their_laps(folder).medians()
        print(f"  SentenceTransformerTrainer: {wall:.2f} s a step ({cpu:.2f} s of CPU)")
        for dropout, name in ((True, "ours"), (False, "ours without dropout, the default")):
            ours, our_cpu = _our_laps(folder, dropout).medians()
            print(f"  {name}: {ours:.2f} s ({our_cpu:.2f} s of CPU), {wall / ours:.2f}x faster")

"""Peak memory and time per step of 13 real bert-base-uncased encoders over 24 forums.

python -m benchmarks.man_memory [OVERRIDE...]. The forums are 24 slices of jqueryui.
"""

import sys
import tempfile
import time
from pathlib import Path

from pytorch_lightning import Callback

from benchmarks.common import forum, peak_gb
from lightning_dupq import console
from lightning_dupq.corpus import Forum
from lightning_dupq.experiment import build, compose
from tests.builders import quiet_trainer, write_folder


class Stopwatch(Callback):
    def on_train_batch_start(self, *arguments):
        self.started = time.perf_counter()

    def on_train_batch_end(self, *arguments):
        print(
            f"step: {time.perf_counter() - self.started:.0f} s, peak {peak_gb():.1f} GB", flush=True
        )


console.start()
with tempfile.TemporaryDirectory() as root:
    settings = [
        "model.encoder.trained_layers=2",
        "model.discriminator_steps=1",
        "model.encoder.max_tokens=32",
    ]
    config = compose(["experiment=bert_man", f"data.root={root}", *settings, *sys.argv[1:]])
    for number, name in enumerate([*config.data.sources, *config.data.targets]):
        posts = forum("jqueryui").questions[number::24]
        links = [(posts[n + 1].id, posts[n].id) for n in range(0, 20, 2)]  # any will do for timing
        write_folder(Path(root), Forum.build(name, posts, links))
    trainer = quiet_trainer(
        max_steps=2, limit_val_batches=0, enable_checkpointing=False, callbacks=[Stopwatch()]
    )
    trainer.fit(build(config.model), build(config.data))

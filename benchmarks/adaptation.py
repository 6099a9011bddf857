"""Small comparisons of the ways to move MiniLM to a new forum, on slices of real ones.

python -m benchmarks.adaptation transfer OUT      source labels, with and without each addition
python -m benchmarks.adaptation label-free OUT    the methods that need no labels

Finished runs in OUT are kept, so an interrupted comparison goes on.
"""

import sys
from pathlib import Path

from benchmarks.common import forum
from lightning_dupq import console
from lightning_dupq.corpus import Forum
from lightning_dupq.data.forums import thinned
from lightning_dupq.experiment import compose, run_config
from lightning_dupq.reports.summary import report
from tests.builders import write_folder

TOKENS = 32
COMMON = ["data.candidates=earlier", "trainer.enable_progress_bar=false", "resume=true"]
UNTUNED = ["model=pretrained", f"model.max_tokens={TOKENS}", "data=unlabelled"]


def write_slice(root, name, start, end, size):
    """The linked posts among these, and random others up to `size`."""
    whole = forum(name)
    write_folder(root, thinned(Forum.build(name, whole.questions[start:end], whole.links), size, 0))


def run_all(out, target, methods, seeds):
    common = [*COMMON, f"data.root={out / 'forums'}", f"data.target={target}"]
    jobs = [("untuned", UNTUNED, 0)]
    jobs += [(label, overrides, seed) for seed in seeds for label, overrides in methods.items()]
    for label, overrides, seed in jobs:
        overrides = [*overrides, *common, f"label={label}", f"seed={seed}"]
        result = run_config(compose(overrides), out / f"runs/{label}-{seed}", overrides)
        print(f"{label}, seed {seed}: MAP {result['metrics']['map']:.3f}", flush=True)


def transfer(out):
    """From cs, a Q&A forum, to a slice of the tracker jqueryui. No setting was tuned."""
    write_slice(out / "forums", "cs", 0, None, 2000)
    write_slice(out / "forums", "jqueryui", 3000, 6000, 800)
    ada = ["model=ada", "model/encoder=minilm_small", f"model.encoder.max_tokens={TOKENS}"]
    ada += ["model/loss=softmax", "model/miner=hardest"]
    ada += ["model/scheduler=linear", "model.adversary_lr=1e-3"]
    ada += ["data=forum_pair", "data.source=cs", "data.dev_share=0", "data.batch_size=16"]
    ada += ["data.negatives=0", "data.unlabelled=16", "trainer.max_epochs=2", "model.probe_size=50"]
    weights = {"plain": (0, 0), "ADA": (0.1, 0), "title-to-body": (0, 1), "both": (0.1, 1)}
    methods = {
        label: [*ada, f"model.adversary_weight={adversary}", f"model.title_body_weight={titles}"]
        for label, (adversary, titles) in weights.items()
    }
    run_all(out, "jqueryui", methods, seeds=range(3))
    print(report([out / "runs"], out, baseline="plain"))


def label_free(out):
    """On a slice of jquery, each with its settings in `adapt_cpu` but for shorter texts."""
    write_slice(out / "forums", "jquery", 7000, 11000, 800)
    adapt = ["experiment=adapt_cpu", f"model.encoder.max_tokens={TOKENS}"]
    methods = {name: [*adapt, f"model={name}"] for name in ("distillation", "title_body", "simcse")}
    run_all(out, "jquery", methods, seeds=[0])
    print(report([out / "runs"], out, baseline="untuned"))


if __name__ == "__main__":
    console.start()
    {"transfer": transfer, "label-free": label_free}[sys.argv[1]](Path(sys.argv[2]))

"""Everything that touches `transformers`, which is imported late because it takes seconds."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import nn

from lightning_dupq.errors import DupqError


@contextmanager
def _fetching(name: str) -> Iterator[Any]:
    import transformers

    # Its report of unused heads (a pooler, a language-model head) would only alarm users.
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield transformers
    except Exception as error:  # the hub, its HTTP client and safetensors share no base class
        cause = str(error).strip().partition("\n")[0][:200]
        raise DupqError(
            f"Cannot load the model {name!r} ({cause}). Check the name and the connection to "
            "huggingface.co, or give the path of a folder that holds the model."
        ) from error
    finally:
        transformers.logging.set_verbosity(verbosity)


def load(name: str) -> tuple[Any, str]:
    """The pretrained model, and its tokenizer as JSON."""
    with _fetching(name) as transformers:
        model = transformers.AutoModel.from_pretrained(
            name, dtype=torch.float32, trust_remote_code=False
        )
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        return _without_pooler(model), tokenizer.backend_tokenizer.to_str()


def outline(name: str) -> Any:
    """The model's shapes, from its config alone."""
    with _fetching(name) as transformers, torch.device("meta"):
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        return from_config(config.to_json_string(use_diff=False))


def from_config(text: str) -> Any:
    import transformers

    # These keys can name code to fetch, and a stored model must run none.
    settings = {
        key: value
        for key, value in json.loads(text).items()
        if key not in ("auto_map", "quantization_config") and "implementation" not in key
    }
    config = transformers.AutoConfig.for_model(**settings)
    return _without_pooler(transformers.AutoModel.from_config(config, trust_remote_code=False))


def pooling_of(name: str) -> str:
    """What a sentence-transformers model was trained with; the mean for any other."""
    from transformers.utils import cached_file

    try:
        settings = json.loads(Path(cached_file(name, "1_Pooling/config.json")).read_bytes())
    except OSError:
        return "mean"
    first = settings.get("pooling_mode_cls_token") or settings.get("pooling_mode") == "cls"
    return "first" if first else "mean"


def layers_of(model: Any) -> nn.ModuleList:
    for module in model.modules():
        if isinstance(module, nn.ModuleList) and len(module) == model.config.num_hidden_layers:
            return module
    raise DupqError(f"{type(model).__name__} has no separate layers. Set trained_layers=null.")


@contextmanager
def first_token_only(model: Any) -> Iterator[None]:
    """Skip the other tokens after the top layer's attention: they no longer reach the first."""
    if model.config.model_type not in ("bert", "roberta", "xlm-roberta", "electra"):
        yield
        return
    after_attention = model.encoder.layer[-1].attention.output
    with after_attention.register_forward_pre_hook(lambda _, args: tuple(x[:, :1] for x in args)):
        yield


@contextmanager
def plain_attention(model: Any) -> Iterator[None]:
    """For export: torch's fused attention becomes a graph with slow checks for NaN."""
    implementation = model.config._attn_implementation
    model.set_attn_implementation("eager")
    try:
        yield
    finally:
        model.set_attn_implementation(implementation)


def max_positions(model: Any) -> int:
    positions = getattr(model.config, "max_position_embeddings", 512)
    return positions - 2 if positions % 8 == 2 else positions  # RoBERTa's 514 reserve two


def _without_pooler(model: Any) -> Any:
    if getattr(model, "pooler", None) is not None:
        model.pooler = None  # we never read it, and DDP rejects weights without gradients
    return model

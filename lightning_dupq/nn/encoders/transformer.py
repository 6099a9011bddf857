"""Any Hugging Face encoder, as a sentence encoder or over a pair of questions."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from tokenizers import Encoding, Tokenizer
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from lightning_dupq import MINILM
from lightning_dupq.corpus import Question
from lightning_dupq.errors import DupqError
from lightning_dupq.nn import huggingface
from lightning_dupq.nn.encoders.base import Encoder, Footprint, Pairs
from lightning_dupq.nn.encoders.batching import in_row_order, length_buckets, one_core_each, pad

_CHARS_PER_TOKEN = 32  # a generous cut, which spares tokenising a megabyte to keep 256 tokens
_SAVED_STATES = 20  # roughly how many hidden states a layer keeps per token for its gradients
# Small batches stay in a CPU's cache.
_CPU_TOKENS, _CPU_TRAINING_TOKENS, _GPU_TOKENS = 512, 1024, 16384


class Transformer(Encoder):
    """A pretrained model, by its Hugging Face name or folder, loaded by `prepare`.

    `pooling` is `first` (token), `mean`, or `auto` for what the model's authors configured.
    `trained_layers` counts from the top; None trains everything, embeddings included.
    `max_tokens` is per text: a pair has that many a side, plus its special tokens.

    With `recompute`, a forward pass keeps only the output vectors, and the backward pass encodes
    each small bucket again. This is gradient caching (Gao et al. 2021): the gradients are the
    plain ones, and memory does not grow with the batch.
    """

    def __init__(
        self,
        name: str = MINILM,
        pooling: str = "auto",
        trained_layers: int | None = None,
        max_tokens: int = 256,
        recompute: bool = False,
    ) -> None:
        super().__init__()
        if pooling not in ("auto", "first", "mean"):
            raise DupqError(f"Unknown pooling {pooling!r}. Use first, mean or auto.")
        self.name, self.pooling, self.trained_layers = name, pooling, trained_layers
        self.max_tokens, self.recompute = max_tokens, recompute
        self._files: dict[str, str] = {}

    def prepare(self, questions: Sequence[Question] = ()) -> None:
        if not self._files:
            model, tokenizer = huggingface.load(self.name)
            pooling = huggingface.pooling_of(self.name) if self.pooling == "auto" else self.pooling
            config = model.config.to_json_string(use_diff=False)
            self._adopt(model, {"config": config, "tokenizer": tokenizer, "pooling": pooling})

    def footprint(self, questions: Sequence[Question], pairs: int) -> Footprint:
        model = self.model if self._files else self._freeze(huggingface.outline(self.name))
        tokens = 2 * self.max_tokens * pairs
        if self.recompute:
            tokens = min(tokens, _GPU_TOKENS if torch.cuda.is_available() else _CPU_TRAINING_TOKENS)
        layers = model.config.num_hidden_layers
        layers = layers if self.trained_layers is None else min(layers, self.trained_layers)
        return Footprint.of(model, _SAVED_STATES * tokens * layers * model.config.hidden_size)

    def get_extra_state(self) -> dict[str, str]:
        return self._files

    def set_extra_state(self, state: dict[str, str]) -> None:
        if not self._files:
            self._adopt(huggingface.from_config(state["config"]), state)

    def _adopt(self, model: Any, files: dict[str, str]) -> None:
        self.model = self._freeze(model).train(self.training)  # it arrives with dropout off
        self.dim, self.pooling, self._files = model.config.hidden_size, files["pooling"], files
        self.tokenizer = Tokenizer.from_str(files["tokenizer"])
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()
        self._positions = huggingface.max_positions(model)

    def train_only_top(self, layers: int) -> None:
        self.trained_layers = layers
        self._freeze(self.model)

    def _freeze(self, model: Any) -> Any:
        if self.trained_layers is not None:
            model.requires_grad_(False)
            layers = huggingface.layers_of(model)
            layers[max(0, len(layers) - self.trained_layers) :].requires_grad_(True)
        return model

    @property
    def pair_dim(self) -> int:
        return self.dim

    def forward(self, questions: Sequence[Question]) -> Tensor:
        return self._encode(self.tokenize(questions))

    def tokenize(self, questions: Sequence[Question]) -> list[Encoding]:
        special = self.tokenizer.num_special_tokens_to_add(False)
        texts = self._cut(questions, min(self.max_tokens, self._positions) - special)
        return list(map(self.tokenizer.post_process, texts))

    def encode_pairs(self, pairs: Pairs) -> Tensor:
        return self._encode(self.tokenize_pairs(pairs))

    def tokenize_pairs(self, pairs: Pairs) -> list[Encoding]:
        """`[CLS] q [SEP] c [SEP]`, with the same limit on both sides."""
        room = (self._positions - self.tokenizer.num_special_tokens_to_add(True)) // 2
        sides = self._cut([q for pair in pairs for q in pair], min(self.max_tokens, room))
        return list(map(self.tokenizer.post_process, sides[::2], sides[1::2]))

    def _cut(self, questions: Sequence[Question], keep: int) -> list[Encoding]:
        texts = [question.text[: _CHARS_PER_TOKEN * self.max_tokens] for question in questions]
        encodings = self.tokenizer.encode_batch_fast(texts, add_special_tokens=False)
        for encoding in encodings:
            # Cut-off tokens stay attached in pieces, and a pair would combine every two of them.
            encoding.truncate(keep + 1)
            encoding.truncate(keep)
        return encodings

    def _encode(self, encodings: Sequence[Encoding]) -> Tensor:
        buckets, inputs = self.batches(encodings)
        return in_row_order(self._run(inputs), buckets)

    def batches(self, encodings: Sequence[Encoding]) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Rows of like length, and the padded input of each such group."""
        budget = _CPU_TRAINING_TOKENS if torch.is_grad_enabled() else _CPU_TOKENS
        lengths = [len(encoding) for encoding in encodings]
        buckets = length_buckets(lengths, budget if self.device.type == "cpu" else _GPU_TOKENS)
        return buckets, [self._pad([encodings[row] for row in bucket]) for bucket in buckets]

    def _pad(self, encodings: Sequence[Encoding]) -> np.ndarray:
        """[3, texts, tokens]: ids, attention mask and token types."""
        return np.stack(
            [
                pad([e.ids for e in encodings], self.model.config.pad_token_id or 0),
                pad([e.attention_mask for e in encodings]),
                pad([e.type_ids for e in encodings]),
            ]
        )

    def _run(self, inputs: Sequence[np.ndarray]) -> list[Tensor]:
        tensors = [torch.from_numpy(block).to(self.device) for block in inputs]
        if self.recompute and torch.is_grad_enabled():
            # The re-entrant kind crashes DDP when a module runs twice in a step.
            return [checkpoint(self.pool, *block, use_reentrant=False) for block in tensors]
        # Threads would draw dropout in any order, and do not inherit autocast.
        plain = not (self.training or torch.is_grad_enabled() or torch.is_autocast_enabled("cpu"))
        if plain and self.device.type == "cpu" and len(tensors) >= 2 * torch.get_num_threads():
            return one_core_each(lambda block: self.pool(*block), tensors)
        return [self.pool(*block) for block in tensors]

    def pool(self, ids: Tensor, mask: Tensor, types: Tensor) -> Tensor:
        typed = getattr(self.model.config, "type_vocab_size", 0) > 1
        extra = {"token_type_ids": types} if typed else {}
        with huggingface.first_token_only(self.model) if self.pooling == "first" else nullcontext():
            states = self.model(input_ids=ids, attention_mask=mask, **extra).last_hidden_state
        if self.pooling == "first":
            return states[:, 0].clone()  # a view would keep every token's state alive
        return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)

"""A `Transformer` in int8 on ONNX Runtime, for encoding only."""

import logging
import tempfile
import warnings
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lightning_dupq import __version__
from lightning_dupq.cache import cached_array
from lightning_dupq.corpus import Question
from lightning_dupq.errors import DupqError
from lightning_dupq.nn import huggingface
from lightning_dupq.nn.encoders.base import Encoder, inference
from lightning_dupq.nn.encoders.batching import in_row_order, one_core_each
from lightning_dupq.nn.encoders.transformer import Transformer

log = logging.getLogger(__name__)

_INPUTS = ("ids", "mask", "types")


def require_onnx_runtime() -> None:
    if not (find_spec("onnxruntime") and find_spec("onnx")):
        raise DupqError("--fast needs ONNX Runtime. Run `pip install onnx onnxruntime`.")


class Int8(Encoder):
    def __init__(self, transformer: Transformer) -> None:
        super().__init__()
        require_onnx_runtime()
        self.transformer, self.dim = transformer, transformer.dim
        self._session: Any = None

    def forward(self, questions: Sequence[Question]) -> Tensor:
        self._session = self._session or self._start()
        buckets, inputs = self.transformer.batches(self.transformer.tokenize(questions))
        return in_row_order(one_core_each(self._run, inputs), buckets)

    def _run(self, block: np.ndarray) -> Tensor:
        feed = {arg.name: block[_INPUTS.index(arg.name)] for arg in self._session.get_inputs()}
        return torch.from_numpy(self._session.run(None, feed)[0])

    def _start(self) -> Any:
        import onnxruntime

        key = [self.transformer.identity(), onnxruntime.__version__, __version__]
        model = cached_array("onnx", key, lambda: _export(self.transformer))
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        return onnxruntime.InferenceSession(model.tobytes(), options, ["CPUExecutionProvider"])


class _Pooled(nn.Module):
    def __init__(self, transformer: Transformer) -> None:
        super().__init__()
        self.model, self.pool = transformer.model, transformer.pool  # tracing rejects extra state

    def forward(self, ids: Tensor, mask: Tensor, types: Tensor) -> Tensor:
        return self.pool(ids, mask, types)


def _export(transformer: Transformer) -> np.ndarray:
    """The bytes of the quantised model."""
    from onnxruntime.quantization import QuantType, quantize_dynamic

    log.info("Exporting the encoder to int8 (cached afterwards).")
    # Unequal lengths, so that the trace keeps the attention mask.
    example = [Question("", "a b c d e f"), Question("", "a")]
    block = torch.from_numpy(transformer.batches(transformer.tokenize(example))[1][0])
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        full, small = Path(folder, "full.onnx"), Path(folder, "int8.onnx")
        pooled = _Pooled(transformer)
        with inference(pooled), huggingface.plain_attention(transformer.model):
            torch.onnx.export(
                pooled,
                tuple(block),
                full,
                input_names=list(_INPUTS),
                dynamic_axes={name: {0: "texts", 1: "tokens"} for name in _INPUTS},
                opset_version=17,
                dynamo=False,
            )
        logging.disable(logging.WARNING)  # it advises steps that make no difference here
        try:
            quantize_dynamic(full, small, ["MatMul"], per_channel=True, weight_type=QuantType.QInt8)
        finally:
            logging.disable(logging.NOTSET)
        return np.frombuffer(small.read_bytes(), np.uint8)

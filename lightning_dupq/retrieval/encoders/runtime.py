"""How ONNX Runtime is set up."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnxruntime


def start_session(graph: bytes, constants: Mapping[str, np.ndarray] | None = None) -> Any:
    """A session that uses one core a call. Callers give each core batches of its own.

    Args:
        graph: A serialised ONNX model.
        constants: The values of its external initializers.
    """
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.enable_mem_pattern = False  # it would keep a plan for every shape of input
    if constants:
        values = list(map(onnxruntime.OrtValue.ortvalue_from_numpy, constants.values()))
        options.add_external_initializers(list(constants), values)
    # The fused kernel is several times slower than Add and LayerNormalization apart.
    return onnxruntime.InferenceSession(
        graph, options, ["CPUExecutionProvider"], disabled_optimizers=["SkipLayerNormFusion"]
    )

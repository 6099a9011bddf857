"""BERT on ONNX Runtime, straight from its weights and a graph from `bert_graph`."""

import numpy as np

from lightning_dupq.retrieval.arrays import Arrays, under
from lightning_dupq.retrieval.encoders.runtime import start_session

GRAPHS = {False: "onnx.bert.float32", True: "onnx.bert.int8"}  # names among a network's tensors
# With 7 bits, the sum of two products cannot overflow the 16 bits that AVX2 adds them in.
_MAX_INT8_WEIGHT = 63


def constants(weights: Arrays, int8: bool) -> dict[str, np.ndarray]:
    """What the graph reads, from the weights of Hugging Face's `BertModel`."""
    needed = {
        n: w for n, w in weights.items() if n.startswith(("encoder.", "embeddings.LayerNorm"))
    }
    for name, weight in list(needed.items()):
        if int8 and weight.ndim == 2:
            scales = np.maximum(np.abs(weight).max(1), 1e-12) / _MAX_INT8_WEIGHT
            quantized = np.rint(weight / scales[:, None]).astype(np.int8)
            needed[name], needed[f"{name}.scales"] = np.ascontiguousarray(quantized.T), scales
    return needed


class Bert:
    """Maps token ids [texts, tokens] to pooled vectors [texts, dim].

    Args:
        tensors: Those of a network from `bert_graph.with_graphs`.
        int8: Whether the linear layers multiply in int8.
    """

    def __init__(self, tensors: Arrays, int8: bool) -> None:
        weights = under("model", tensors)
        # Looked up here, so that a search reads only the rows of its own words from the disk.
        self._words = weights["embeddings.word_embeddings.weight"]
        self._positions = (
            weights["embeddings.position_embeddings.weight"]
            + weights["embeddings.token_type_embeddings.weight"][0]
        )
        self._constants = constants(weights, int8)  # the session may go on reading them
        self._session = start_session(tensors[GRAPHS[int8]].tobytes(), self._constants)

    def __call__(self, ids: np.ndarray) -> np.ndarray:
        embeddings = self._words[ids] + self._positions[: ids.shape[1]]
        return self._session.run(None, {"embeddings": embeddings})[0]

"""The default model on ONNX Runtime: the tests' reference and the benchmarks' peer."""

import numpy as np
import numpy.typing as npt
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer, Truncation

NAME = "Xenova/all-MiniLM-L6-v2"
WINDOW = 256


class OnnxModel:
    def __init__(self) -> None:
        self.session = onnxruntime.InferenceSession(hf_hub_download(NAME, "onnx/model.onnx"))
        tokenizer = Tokenizer.from_file(hf_hub_download(NAME, "tokenizer.json"))
        tokenizer.padding, tokenizer.truncation = None, Truncation(WINDOW)
        self.tokenizer = tokenizer.compile()

    def embed(self, texts: list[str], batch: int = 32) -> npt.NDArray[np.float32]:
        """Embed in batches of like length, so that little is padding."""
        tokens = [encoding.ids for encoding in self.tokenizer.encode_batch(texts)]
        order = sorted(range(len(texts)), key=lambda at: len(tokens[at]))
        vectors = np.empty((len(texts), 384), np.float32)
        for start in range(0, len(texts), batch):
            rows = order[start : start + batch]
            ids = np.zeros((len(rows), len(tokens[rows[-1]])), np.int64)
            mask = np.zeros_like(ids)
            for row, at in enumerate(rows):
                ids[row, : len(tokens[at])], mask[row, : len(tokens[at])] = tokens[at], 1
            inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
            states = self.session.run(None, inputs)[0]
            vectors[rows] = (mask[:, None, :].astype(np.float32) @ states)[:, 0]
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors

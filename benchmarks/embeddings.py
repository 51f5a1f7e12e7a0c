"""Real sentence embeddings: text through all-MiniLM-L6-v2 (Reimers & Gurevych, 2019), which is downloaded by name.

    python -m benchmarks.embeddings banking77.parquet vectors/banking77.parquet

The first file has a `text` column. The second gets its columns and `embedding`, a FLOAT[384] of length 1. It is a
cache: if it exists, nothing is embedded.
"""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

MODEL = "Xenova/all-MiniLM-L6-v2"  # the ONNX copy, which needs no PyTorch
WIDTH = 384
BATCH = 64


def embed(texts: list[str]) -> np.ndarray:
    """Each text's mean token vector, scaled to length 1. Only its first 128 tokens count."""
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.padding = None
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    model = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"), options)

    tokens = [list(encoding.ids) for encoding in tokenizer.compile().encode_batch(texts)]
    lengths = np.array([len(ids) for ids in tokens])
    vectors = np.empty((len(texts), WIDTH), np.float32)
    for length in np.unique(lengths):  # texts of one length need no padding
        alike = np.flatnonzero(lengths == length)
        for rows in np.array_split(alike, -(-len(alike) // BATCH)):
            ids = np.array([tokens[row] for row in rows], np.int64)
            inputs = {
                "input_ids": ids,
                "attention_mask": np.ones_like(ids),
                "token_type_ids": np.zeros_like(ids),
            }
            vectors[rows] = model.run(None, inputs)[0].mean(axis=1)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def embedded(source: Path, cache: Path) -> pa.Table:
    """The source's rows with their `embedding`."""
    if not cache.exists():
        table = pq.read_table(source)
        vectors = pa.FixedSizeListArray.from_arrays(embed(table["text"].to_pylist()).ravel(), WIDTH)
        cache.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(table.append_column("embedding", vectors), cache)
    return pq.read_table(cache)


if __name__ == "__main__":
    print(embedded(Path(sys.argv[1]), Path(sys.argv[2])).num_rows, "rows")

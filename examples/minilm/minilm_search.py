"""Tool search with all-MiniLM-L6-v2 embeddings, alone and fused with BM25.

    pip install huggingface_hub numpy onnxruntime tokenizers
    python minilm_search.py TOOLS.json "send money to a friend"
    python minilm_search.py TOOLS.json --recall QUERIES.jsonl    # lines of {"query", "gold"}

The model, 90 MB, is downloaded from Hugging Face on first use.
"""

import argparse
import functools
import json
import re
from collections.abc import Iterable
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np
import onnxruntime  # type: ignore[import-untyped]
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

import toolcell

MODEL = "Xenova/all-MiniLM-L6-v2"
# Every tool is nearest to something, so without a floor no query would find nothing.
LEAST_SIMILARITY = 0.1
NAME_BREAK = re.compile(r"[\W_]+|(?<=[a-z0-9])(?=[A-Z])")


class MiniLM:
    """A ranker: orders tools by the cosine similarity of their name and description to a query."""

    def __init__(self) -> None:
        self.tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(128)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.model = onnxruntime.InferenceSession(
            hf_hub_download(MODEL, "onnx/model.onnx"), options
        )
        self.embed = functools.lru_cache(maxsize=20_000)(self._embed)
        self.tools: list[dict[str, Any]] = []
        self.vectors: NDArray[np.float32] = np.empty((0, 384), np.float32)

    def _embed(self, text: str) -> NDArray[np.float32]:
        ids = np.array([self.tokenizer.encode(text).ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        vector = self.model.run(None, inputs)[0][0].mean(axis=0)
        return np.asarray(vector / np.linalg.norm(vector), np.float32)

    def __call__(self, query: str, tools: list[dict[str, Any]]) -> Iterable[str]:
        if tools and tools is not self.tools:
            texts = (f"{NAME_BREAK.sub(' ', t['name'])}: {t['description']}" for t in tools)
            self.tools, self.vectors = tools, np.stack([self.embed(text) for text in texts])
        similarity = self.vectors @ self.embed(query)
        best = np.argsort(-similarity, kind="stable")[: min(100, len(tools))]
        return [tools[i]["name"] for i in best if similarity[i] >= LEAST_SIMILARITY]


def recall_at_5(catalog: toolcell.Catalog, queries: Path) -> float:
    cases = map(json.loads, filter(str.strip, queries.read_text("utf-8-sig").split("\n")))
    pairs = ((set(case["gold"]), set(catalog.search(case["query"]))) for case in cases)
    return 100 * mean(len(gold & found) / len(gold) for gold, found in pairs)


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare BM25, MiniLM and their fusion.")
    parser.add_argument("tools", type=Path)
    wanted = parser.add_mutually_exclusive_group(required=True)
    wanted.add_argument("query", nargs="?")
    wanted.add_argument("--recall", type=Path, metavar="QUERIES")
    args = parser.parse_args()

    tools, ranker = args.tools.read_bytes(), MiniLM()
    catalogs = {
        "BM25": toolcell.Catalog.from_json(tools),
        "MiniLM": toolcell.Catalog.from_json(tools, ranker=ranker),
        "fused": toolcell.Catalog.from_json(tools, ranker=ranker, fuse=True),
    }
    for name, catalog in catalogs.items():
        if args.recall:
            print(f"{name}: recall@5 {recall_at_5(catalog, args.recall):.1f}")
        else:
            print(f"{name}: {', '.join(catalog.search(args.query))}")


if __name__ == "__main__":
    main()

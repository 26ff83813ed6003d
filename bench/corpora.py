"""Real data for the benchmarks of vectors and search, from Debian's dataset-fashion-mnist and wordnet-base."""

import argparse
import gzip
import random
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from servers import BenchError

# A vector in each row.
Vectors = NDArray[np.float32]

MODEL = "Xenova/all-MiniLM-L6-v2"
MODEL_DIMENSION = 384
MODEL_BATCH = 64


@dataclass(frozen=True)
class Synset:
    part_of_speech: str
    # The number of WordNet's lexicographer file, which is a broad subject such as animals or food.
    subject: int
    words: tuple[str, ...]
    gloss: str


@dataclass(frozen=True)
class Corpus:
    name: str
    stored: Vectors
    # None of them is among the stored ones.
    queries: Vectors


@dataclass(frozen=True)
class Sources:
    share: Path
    cache: Path

    @staticmethod
    def add_arguments(parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--share", type=Path, default=Path("/usr/share"), help="where Debian's packages put data")
        parser.add_argument("--cache", type=Path, default=Path.home() / ".cache/ruddle-bench", help="for embeddings")

    def read(self, name: str, package: str) -> bytes:
        if not (self.share / name).exists():
            raise BenchError(f"{self.share / name} is missing: install {package}")
        return (self.share / name).read_bytes()

    def fashion_mnist(self, stored: int, queries: int) -> Corpus:
        """Up to 60,000 pictures of 784 pixels, and up to 10,000 others as queries."""

        def pictures(name: str, count: int) -> Vectors:
            packed = self.read(f"datasets/fashion-mnist/{name}-images-idx3-ubyte.gz", "dataset-fashion-mnist")
            pixels = np.frombuffer(gzip.decompress(packed), np.uint8, offset=16)
            return pixels.reshape(-1, 784)[:count].astype(np.float32)

        return Corpus("Fashion-MNIST", pictures("train", stored), pictures("t10k", queries))

    def synsets(self) -> list[Synset]:
        """All 117,659 of WordNet, in a fixed random order, so that the first ones are a fair sample."""
        found = []
        for part in ("noun", "verb", "adj", "adv"):
            for line in self.read(f"wordnet/data.{part}", "wordnet-base").decode().splitlines():
                # The licence at the top is indented.
                if not line.startswith(" "):
                    head, _, gloss = line.partition(" | ")
                    _, subject, _, count, *rest = head.split()
                    words = tuple(word.replace("_", " ") for word in rest[: 2 * int(count, 16) : 2])
                    found.append(Synset(part, int(subject), words, gloss.strip()))
        random.Random(0).shuffle(found)
        return found

    def gloss_embeddings(self, count: int) -> Vectors:
        """Of the first `count` synsets. Only those that the cache lacks are computed."""
        path = self.cache / "wordnet-minilm.npy"
        known: Vectors = np.load(path) if path.exists() else np.empty((0, MODEL_DIMENSION), np.float32)
        if len(known) < count and (missing := self.synsets()[len(known) : count]):
            known = np.concatenate([known, embed([synset.gloss for synset in missing], self.cache)])
            np.save(path, known)
        return known[:count]

    def wordnet(self, stored: int, queries: int) -> Corpus:
        """The queries are the synsets that follow the stored ones, or the last ones if there are too few."""
        vectors = self.gloss_embeddings(stored + queries)
        return Corpus("WordNet, MiniLM", vectors[:-queries], vectors[-queries:])


def embed(texts: list[str], cache: Path) -> Vectors:
    # These take seconds to import, and only the first run needs them.
    import huggingface_hub  # type: ignore[import-not-found, unused-ignore]
    import onnxruntime  # type: ignore[import-not-found, import-untyped, unused-ignore]
    import tokenizers  # type: ignore[import-not-found, unused-ignore]

    def fetch(name: str) -> str:
        return str(huggingface_hub.hf_hub_download(MODEL, name, cache_dir=cache))

    tokenizer = tokenizers.Tokenizer.from_file(fetch("tokenizer.json"))
    model = onnxruntime.InferenceSession(fetch("onnx/model.onnx"))
    tokenizer.padding = None
    encode = tokenizer.compile().encode
    tokens = [encode(text).ids for text in texts]
    lengths = np.array([len(ids) for ids in tokens])
    vectors = np.empty((len(texts), MODEL_DIMENSION), np.float32)
    # Texts of one length need no padding.
    for length in np.unique(lengths):
        rows = np.flatnonzero(lengths == length)
        for start in range(0, len(rows), MODEL_BATCH):
            batch = rows[start : start + MODEL_BATCH]
            ids = np.array([tokens[row] for row in batch], np.int64)
            inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
            vectors[batch] = model.run(None, inputs)[0].mean(axis=1)
    return normalized(vectors)


def normalized(vectors: Vectors) -> Vectors:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), np.float32)


def recall(corpus: Corpus, found: list[list[int]], count: int) -> float:
    """The share of each query's `count` nearest by cosine that was found. A tie with the last of them counts."""
    hits = 0
    for cosines, rows in zip(normalized(corpus.queries) @ normalized(corpus.stored).T, found, strict=True):
        hits += int(np.count_nonzero(cosines[rows] >= np.partition(cosines, -count)[-count]))
    return hits / (count * len(found))

"""Sentence vectors of newsgroup posts, from the model all-MiniLM-L6-v2 (chapter 13).

The model is by Nils Reimers and the Sentence Transformers project, under the Apache 2.0 licence.
Its ONNX form is downloaded from huggingface.co at first use. It and the vectors are kept in the
user's cache folder.
"""

from functools import cache, partial
from typing import NamedTuple

import joblib
import numpy as np
from sklearn.preprocessing import normalize

from experiments.newsgroups import posts
from kdml.study import protocol
from kdml.study.wheels import FOLDER

MODEL = "Xenova/all-MiniLM-L6-v2"
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
N_POSTS = 7000
QUERY_WORDS = 8  # a post begins with its subject line, which is about this long
MIN_WORDS = 32  # a shorter post has too little left to be found by
MAX_TOKENS = 96  # the model's time grows with the tokens, and a post's topic is plain by then
_BATCH = 16


class Vectors(NamedTuple):
    """Posts in a random order, each cut in two, with a vector of unit length for each part."""

    queries: np.ndarray  # (n, 384) the first words
    bodies: np.ndarray  # (n, 384) the words that follow them
    groups: np.ndarray  # (n,) the newsgroup's code


def embed(texts: list[str]) -> np.ndarray:
    """Return the mean of each text's token vectors, scaled to unit length."""
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer, Truncation

    fetch = partial(hf_hub_download, MODEL, revision=REVISION, cache_dir=FOLDER / "models")
    model = onnxruntime.InferenceSession(fetch("onnx/model.onnx"))
    tokenizer = Tokenizer.from_file(fetch("tokenizer.json")).compile()
    encode = partial(tokenizer.encode, padding=None, truncation=Truncation(max_length=MAX_TOKENS))
    tokens = [encode(text).ids for text in texts]

    # Each batch holds texts of one length, so that no time goes to padding.
    lengths = np.array([len(ids) for ids in tokens])
    vectors: dict[int, np.ndarray] = {}
    for length in np.unique(lengths):
        rows = np.flatnonzero(lengths == length)
        for batch in np.split(rows, range(_BATCH, len(rows), _BATCH)):
            ids = np.array([tokens[row] for row in batch])
            inputs = {
                "input_ids": ids,
                "attention_mask": np.ones_like(ids),
                "token_type_ids": np.zeros_like(ids),
            }
            states = model.run(None, inputs)[0]
            vectors.update(zip(batch, states.mean(axis=1), strict=True))
    return normalize([vectors[row] for row in range(len(texts))])


@cache
def load() -> Vectors:
    """Return the vectors of `N_POSTS` random posts. The first call takes about two minutes."""
    texts, groups = posts()
    words = [str(text).split() for text in texts]
    order = np.random.default_rng(protocol.SEED).permutation(len(words))
    chosen = [row for row in order if len(words[row]) >= MIN_WORDS][:N_POSTS]
    queries = [" ".join(words[row][:QUERY_WORDS]) for row in chosen]
    bodies = [" ".join(words[row][QUERY_WORDS:][:MAX_TOKENS]) for row in chosen]

    path = FOLDER / f"vectors-{joblib.hash((REVISION, MAX_TOKENS, queries, bodies))}.npy"
    if not path.exists():
        draft = path.with_suffix(".draft.npy")
        np.save(draft, embed(queries + bodies).astype(np.float32))
        draft.replace(path)
    query_vectors, body_vectors = np.split(np.load(path).astype(float), 2)
    return Vectors(query_vectors, body_vectors, groups[chosen])

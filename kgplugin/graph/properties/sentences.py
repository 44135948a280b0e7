"""Text as vectors, by a sentence encoder that the user names. A text is encoded once: its vector is kept on disk."""

import hashlib
import re
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgplugin import paths
from kgplugin.errors import InputError
from kgplugin.graph.arrays import Floats, distinct
from kgplugin.graph.derived import derived
from kgplugin.graph.properties.features import Encoding, encodings_of
from kgplugin.graph.properties.table import LABELS, Column, Kind, Properties
from kgplugin.progress import Progress

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_A_WORD, _AN_ADDRESS = r"(^|\s)\p{L}{2,}", r"^\S+[:/@]\S+$"
_SAMPLE, _TEXTS_A_BATCH = 10_000, 256
_SECONDS_FOR_A_LOCK = 60


def sentence_vectors(columns: Sequence[Column], encoder: str, progress: Progress | None = None) -> Column:
    """A vector for each node that has text in some of the columns. Its texts are read as one, in this order."""
    first, *others = columns
    latest, key = _latest(first), (encoder, *others)
    if (found := latest.get(key)) is None:
        entities = np.concatenate([column.entities for column in columns])
        order, holders = np.argsort(entities, kind="stable"), distinct(entities)
        values = pa.concat_arrays([column.values for column in columns]).take(order)
        lists = pa.LargeListArray.from_arrays(np.append(np.searchsorted(entities[order], holders), len(order)), values)
        coded = pc.binary_join(lists, pa.scalar(", ", values.type)).dictionary_encode()
        vectors = _vectors(coded.dictionary.to_pylist(), encoder, progress or Progress())
        latest.clear()
        found = latest[key] = Column(first.name, Kind.VECTOR, holders, vectors[coded.indices.to_numpy()])
    return found


def readable_texts(properties: Properties) -> list[Column]:
    """The columns that an encoder reads, the shortest first: those of words, and not of codes or addresses."""

    def share(column: Column, pattern: str) -> float:
        return pc.mean(pc.match_substring_regex(column.values[:_SAMPLE], pattern)).as_py()

    texts = [
        column
        for column in properties
        if column.kind == Kind.TEXT and column.name != LABELS and Encoding.WORDS in encodings_of(column)
    ]
    texts = [column for column in texts if share(column, _A_WORD) > 0.5 > share(column, _AN_ADDRESS)]
    return sorted(texts, key=lambda column: (pc.mean(pc.utf8_length(column.values)).as_py(), column.name))


def check_encoder(encoder: str) -> None:
    """Fetch it if need be, so that a wrong name fails before any work begins."""
    _load(encoder)


@derived
def _latest(column: Column) -> dict[tuple[object, ...], Column]:
    return {}


def _vectors(texts: list[str], encoder: str, progress: Progress) -> Floats:
    """The file holds no text, only its hashes. Every batch is committed, so a cancelled run loses little."""
    file = paths.private_folder(paths.home() / "encodings") / f"{_digest(encoder).hex()}.sqlite"
    digests = list(map(_digest, texts))
    with closing(sqlite3.connect(file, timeout=_SECONDS_FOR_A_LOCK)) as store:
        store.execute("CREATE TABLE IF NOT EXISTS vectors (digest BLOB PRIMARY KEY, vector BLOB)")
        select = "SELECT vector FROM vectors WHERE digest = ?"
        found = [(store.execute(select, [digest]).fetchone() or [b""])[0] for digest in digests]
        # Texts of one length need no padding.
        missing = sorted((at for at, vector in enumerate(found) if not vector), key=lambda at: len(texts[at]))
        for start in range(0, len(missing), _TEXTS_A_BATCH):
            progress.report(message=f"Encoding text: {start:,} of {len(missing):,}")
            batch = missing[start : start + _TEXTS_A_BATCH]
            vectors = _load(encoder).encode([texts[at] for at in batch], normalize_embeddings=True)
            for at, vector in zip(batch, vectors, strict=True):
                found[at] = vector.astype(np.float16).tobytes()
            with store:
                store.executemany(
                    "INSERT OR IGNORE INTO vectors VALUES (?, ?)", [(digests[n], found[n]) for n in batch]
                )
    return np.frombuffer(b"".join(found), np.float16).reshape(len(texts), -1).astype(np.float32)


def _digest(text: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=16).digest()


@lru_cache(maxsize=1)
def _load(encoder: str) -> Any:
    """Only safetensors are read, and no code that comes with a model is run."""
    folder = paths.home() / "encoders" / encoder
    if not _HUB_NAME.fullmatch(encoder):
        raise InputError(f"Bad encoder name {encoder!r}: give it as OWNER/MODEL.")
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError:
        raise InputError("A sentence encoder needs an extra: pip install 'kgplugin[text]'.") from None
    try:
        source = str(folder) if folder.is_dir() else encoder
        return SentenceTransformer(source, trust_remote_code=False, model_kwargs={"use_safetensors": True})
    except (OSError, ValueError, ImportError) as error:
        raise InputError(
            f"The encoder '{encoder}' could not be loaded from Hugging Face, and is not in the folder "
            f"encoders/{encoder} of the engine's home."
        ) from error

"""Text as vectors of length 1, from a provider's model or a local one."""

import asyncio
import math
import os
from array import array
from collections.abc import Sequence
from importlib.util import find_spec
from statistics import fmean

from wardian.core.failures import Failure, UsageError, needs_extra
from wardian.memory.index import Vector
from wardian.models.providers import Models

MAX_CHARACTERS = 2000
_EXTRA = ("huggingface_hub", "numpy", "onnxruntime", "tokenizers")
_MEDLEY = (
    "Glaciers carve valleys over thousands of years.",
    "The violinist tuned her strings before the overture.",
    "Knead the dough until it is smooth.",
    "The goalkeeper saved two penalties.",
    "Quarterly tariffs on copper were lowered.",
    "A comet's tail points away from the sun.",
    "The empire fell after a long siege.",
    "Moths are drawn to the porch lamp.",
)


def dot(one: Vector, other: Vector) -> float:
    """By the law of cosines, since `math` has these in C."""
    return (math.hypot(*one) ** 2 + math.hypot(*other) ** 2 - math.dist(one, other) ** 2) / 2


class Embedder:
    """A service: see `Services`."""

    def __init__(self) -> None:
        self._models = Models(os.environ)
        self._centres: dict[str, array[float]] = {}

    async def centre(self, model: str) -> "array[float]":
        """The mean of some unrelated texts. It tells one model from another, and shows how alike any two texts look."""
        if model not in self._centres:
            self._centres[model] = array("f", map(fmean, zip(*await self._embed(model, _MEDLEY), strict=True)))
        return self._centres[model]

    async def embed(self, model: str, texts: Sequence[str]) -> list[Vector]:
        size = len(await self.centre(model))
        vectors = await self._embed(model, [text[:MAX_CHARACTERS] for text in texts])
        if len(vectors[0]) != size:
            del self._centres[model]
            raise Failure(f"{model} has become another model. Try again.")
        return vectors

    async def _embed(self, model: str, texts: Sequence[str]) -> list[Vector]:
        provider, _, name = model.partition(":")
        if not name:
            raise UsageError(f"--embedding-model is PROVIDER:NAME, like local:Xenova/all-MiniLM-L6-v2, not {model!r}.")
        if provider == "local":
            vectors = await asyncio.to_thread(_locally, name, texts)
        else:
            vectors = await self._models.embed(model, list(texts))
        lengths = [math.hypot(*vector) for vector in vectors]
        if len(vectors) != len(texts) or len(set(map(len, vectors))) > 1 or not all(0 < n < math.inf for n in lengths):
            raise Failure(f"{model} did not give one vector for each text. Name an embedding model.")
        return [[value / length for value in vector] for vector, length in zip(vectors, lengths, strict=True)]

    async def close(self) -> None:
        await self._models.close()


def _locally(name: str, texts: Sequence[str]) -> list[list[float]]:
    if not all(map(find_spec, _EXTRA)):
        raise UsageError(needs_extra("A local embedding model", "embeddings"))
    from wardian.memory.onnx import embed

    return embed(name, texts)

"""A sentence encoder in ONNX form, from a folder or from Hugging Face. Everything here blocks."""

import json
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime  # type: ignore[import-untyped]
from tokenizers import CompiledTokenizer, Tokenizer, Truncation

from wardian.core.failures import Failure

MAX_TOKENS = 512
_TOKENIZER, _WEIGHTS, _POOLING = "tokenizer.json", ("onnx/model.onnx", "model.onnx"), "1_Pooling/config.json"


def _weights(folder: Path) -> Path | None:
    return next((folder / name for name in _WEIGHTS if (folder / name).is_file()), None)


def _folder(name: str) -> Path:
    """A model that has been downloaded once needs no network."""
    if name.startswith((".", "~")) or Path(name).is_absolute():
        return Path(name).expanduser()
    import huggingface_hub as hub

    if isinstance(found := hub.try_to_load_from_cache(name, _TOKENIZER), str) and _weights(Path(found).parent):
        return Path(found).parent
    return Path(hub.snapshot_download(name, allow_patterns=[_TOKENIZER, *_WEIGHTS, "*model.onnx_data", _POOLING]))


@lru_cache(2)
def _load(name: str) -> tuple[CompiledTokenizer, Any, bool]:
    folder = _folder(name)
    if not (weights := _weights(folder)):
        raise FileNotFoundError(f"{folder} has no {' or '.join(_WEIGHTS)}")
    tokenizer = Tokenizer.from_file(str(folder / _TOKENIZER))
    tokenizer.truncation, tokenizer.padding = Truncation(max_length=MAX_TOKENS), None
    pooling = json.loads((folder / _POOLING).read_bytes()) if (folder / _POOLING).is_file() else {}
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
    return tokenizer.compile(), session, bool(pooling.get("pooling_mode_cls_token"))


def _one(name: str, text: str) -> list[float]:
    tokenizer, session, by_first_token = _load(name)
    ids = np.array([tokenizer.encode(text).ids], dtype=np.int64)
    given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    outputs = session.run(None, {each.name: given[each.name] for each in session.get_inputs()})
    named = {each.name: value[0] for each, value in zip(session.get_outputs(), outputs, strict=True)}
    tokens = outputs[0][0]
    vector: list[float] = named.get("sentence_embedding", tokens[0] if by_first_token else tokens.mean(0)).tolist()
    return vector


def embed(name: str, texts: Sequence[str]) -> list[list[float]]:
    try:
        return [_one(name, text) for text in texts]
    except Exception as error:  # None of the three libraries has a base class for its errors.
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise Failure(
            f"Cannot use local:{name}: {reason}. Name a repository or ./folder that has {_TOKENIZER} and {_WEIGHTS[0]}."
        ) from None

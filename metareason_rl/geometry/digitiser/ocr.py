"""Reads small pictures of text with the recogniser that comes in RapidOCR's wheel.

Its network is run directly, since a name is chosen by the chance of every letter and not only by the likeliest.
"""

import importlib.metadata
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
import onnxruntime

_MODEL = "rapidocr/models/PP-OCRv6_rec_small.onnx"
_HEIGHT, _TEXT_HEIGHT = 48, 30


class Reading(NamedTuple):
    text: str
    chances: dict[str, float]
    """For each ASCII letter and digit, the chance that it is somewhere in the text."""


@cache
def _network() -> tuple[onnxruntime.InferenceSession, list[str], dict[str, int]]:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    path = str(importlib.metadata.distribution("rapidocr").locate_file(_MODEL))
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    characters = ["", *session.get_modelmeta().custom_metadata_map["character"].splitlines(), " "]
    return session, characters, {one: n for n, one in enumerate(characters) if one.isascii() and one.isalnum()}


def read(darkness: np.ndarray, widest: int = 192) -> Reading:
    """Recognises the text in a small picture. `darkness` is cropped close to the text, and 0 on the paper."""
    session, characters, plain = _network()
    width = int(np.clip(darkness.shape[1] * _TEXT_HEIGHT / darkness.shape[0], 2, widest - 16))
    text = cv2.resize(darkness.astype(np.float32), (width, _TEXT_HEIGHT), interpolation=cv2.INTER_AREA)
    page = np.ones((_HEIGHT, max(40, -(-(width + 12) // 8) * 8)), np.float32)
    top, left = (_HEIGHT - _TEXT_HEIGHT) // 2, (page.shape[1] - width) // 2
    page[top : top + _TEXT_HEIGHT, left : left + width] -= 2 * text / max(1, text.max())
    [[steps]] = session.run(None, {session.get_inputs()[0].name: np.stack([page] * 3)[None]})
    best = steps.argmax(1)
    written = "".join(characters[index] for index in best[np.diff(best, prepend=-1) != 0])
    chances = steps[:, list(plain.values())].max(0).tolist()
    return Reading(written.strip(), dict(zip(plain, chances, strict=True)))

"""Any value as a label, which reads the same after a result is saved and loaded."""

import datetime
from typing import Any

import numpy as np

from jaxbandits.components.component import brief


def label(value: Any) -> str:
    if isinstance(value, np.datetime64 | np.timedelta64):  # nanoseconds would give an integer
        value = value.astype(f"{value.dtype.char}8[us]").item()
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if type(value) is tuple:  # a saved file gives it back as a list
        value = list(value)
    has_own_text = isinstance(value, list) or str(value) != repr(value)
    return str(value) if has_own_text and not callable(value) else brief(value)


def plain(value: Any) -> Any:
    """A number as it is, and anything else as its label."""
    return value if isinstance(value, int | float) else label(value)

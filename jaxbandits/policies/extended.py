"""For policies that keep one more thing than their base class does."""

from typing import NamedTuple

from jaxbandits.components.fields import PyTree


class Extended(NamedTuple):
    inner: PyTree  # the base class's state
    extra: PyTree

"""Turns the command line's figure options into what a study file would hold."""

from pathlib import Path
from typing import Any

from jaxbandits.components.errors import RefusalError
from jaxbandits.study.builder import Builder
from jaxbandits.study.study_file import Figure

Repeated = list[str] | None


def figure_from(
    options: dict[str, Any],
    unit_steps: float | None,
    colors: Repeated,
    styles: Repeated,
    bounds: Repeated,
    cell: Repeated,
) -> Figure:
    builder = Builder(Path(), {}, 0)
    functions = {name: builder.bound(text, ()) for name, text in _pairs("bound", bounds).items()}
    return Figure(
        **options,
        unit_steps=unit_steps,
        colors=_choices("color", colors),
        styles=_choices("style", styles),
        bounds=functions or None,
        cell=_pairs("cell", cell, at_first=True),
    )


def _choices(option: str, given: Repeated) -> Any:
    if given and any("=" in text for text in given):
        return _pairs(option, given)
    return given[0] if given and len(given) == 1 else given or None


def _pairs(option: str, given: Repeated, at_first: bool = False) -> dict[str, str]:
    """A line's name and a sweep's value can each hold an = of their own."""
    pairs = [text.split("=", 1) if at_first else text.rsplit("=", 1) for text in given or ()]
    for pair in pairs:
        if len(pair) < 2:
            raise RefusalError(f"--{option} {pair[0]} needs a name: write NAME={pair[0]}.")
    return {pair[0]: pair[1] for pair in pairs}

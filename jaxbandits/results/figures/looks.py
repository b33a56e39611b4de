"""Gives each line its colour, its dashes and its place in the legend."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import is_color_like

from jaxbandits.components.description import suggestion
from jaxbandits.components.errors import RefusalError
from jaxbandits.components.labels import plain
from jaxbandits.results import cells
from jaxbandits.results.figures import style
from jaxbandits.results.figures.options import Choices, Options

Group = tuple[tuple[str, str], ...]  # some of a line's parts

_NAMED_STYLES = ("solid", "dashed", "dashdot", "dotted", "none")


def choose(ax: Axes, lines: Sequence[cells.Cell], options: Options) -> list[dict[str, Any]]:
    """Keywords for `ax.plot`. Where there are too many lines to name, the legend names groups."""
    by_colour = _groups(lines, options.color_by, options.style_by)
    by_style = _groups(lines, options.style_by, options.color_by)
    drawn = len(ax.lines)  # so that a second call on the same axes gets new colours
    count = len(set(by_colour))
    if many := count > style.MOST_NAMED:
        palette = [*map(tuple, colormaps["viridis"](np.linspace(0, 0.9, count)))]
    else:
        palette = [*np.roll(style.COLOURS, -drawn)]
    dashes = ["-"] if many and not options.style_by else [*np.roll(style.DASHES, -drawn)]
    colours = _assign("colors", by_colour, options.colors, palette, is_color_like)
    styles = _assign("styles", by_style, options.styles, dashes, _is_style)

    grouped = len(lines) > style.MOST_NAMED and by_colour != by_style
    if grouped:
        for group, colour in colours.items():
            ax.plot([], [], color=colour, label=style.literal(cells.name_of(dict(group))))
        for group, dash in styles.items():
            ax.plot([], [], color="0.35", ls=dash, label=style.literal(cells.name_of(dict(group))))
    thin = {"linewidth": 0.9} if len(lines) > style.MOST_NAMED else {}
    return [
        {"color": colours[colour], "linestyle": styles[dash], **thin}
        | ({} if grouped else {"label": style.literal(line.name)})
        for line, colour, dash in zip(lines, by_colour, by_style, strict=True)
    ]


def _groups(lines: Sequence[cells.Cell], by: str | None, other: str | None) -> list[Group]:
    """By the part named `by`; without one, by whatever `other` does not tell apart."""
    known = {name: None for line in lines for name in line.parts}
    if by is not None and by not in known:
        raise RefusalError(f"These lines do not differ by {by!r}. {suggestion(by, known)}")
    if by is not None:  # a policy without that sweep is a group of its own
        keys = [by if by in line.parts else "policy" for line in lines]
        return [((key, line.parts[key]),) for key, line in zip(keys, lines, strict=True)]
    rest = [tuple(part for part in line.parts.items() if part[0] != other) for line in lines]
    return _groups(lines, other, None) if other and len(set(rest)) == 1 else rest


def _assign(
    option: str,
    groups: Sequence[Group],
    given: Choices | None,
    defaults: Sequence[Any],
    valid: Callable[[Any], bool],
) -> dict[Group, Any]:
    """In order; or by a group's name, its policy's, or its value on a sweep."""
    named: dict[str, Any] = {}
    if isinstance(given, Mapping):
        named = {cells.distinct([plain(key)])[0]: choice for key, choice in given.items()}
    elif given is not None and len(given):
        defaults = [given] if isinstance(given, str) else given
    for choice in (*named.values(), *defaults):
        if not valid(choice):
            raise RefusalError(
                f'{option} holds {choice!r}: give colours such as "red" or "#0072B2", and styles '
                'such as "-", "--", "-." or ":".'
            )
    unique = list(dict.fromkeys(groups))
    keys = [[cells.name_of(dict(group)), *(text for _, text in group)] for group in unique]
    if named and not set(named) & {key for own in keys for key in own}:
        hint = suggestion(next(iter(named)), [own[0] for own in keys])
        raise RefusalError(f"{option} names none of these lines. {hint}")
    return {
        group: next((named[key] for key in own if key in named), default)
        for group, own, default in zip(unique, keys, itertools.cycle(defaults))
    }


def _is_style(choice: Any) -> bool:
    return isinstance(choice, tuple) or choice in (*style.DASHES, *_NAMED_STYLES)

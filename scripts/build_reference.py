"""Writes docs/reference.md from the docstrings. Run: python scripts/build_reference.py"""

import dataclasses
import inspect
import re
import textwrap
from pathlib import Path

import jaxbandits as jb

PAGE = Path(__file__).resolve().parent.parent / "docs" / "reference.md"
MODULES = [jb, jb.priors, jb.envs, jb.policies, jb.theory, jb.mdp, jb.spaces]
# Classes whose methods users call or write. The others' methods only carry out the protocol.
WITH_METHODS = ["Comparison", "Environment", "Metric", "Policy", "Prior", "Result", "Rng", "Sweep"]


def signature(value):
    if not (inspect.isfunction(value) or dataclasses.is_dataclass(value) or value is jb.Sweep):
        return ""
    parameters = [
        p for p in inspect.signature(value).parameters.values() if p.name not in ("self", "cls")
    ]
    plain = inspect.Signature([p.replace(annotation=p.empty) for p in parameters])
    return re.sub(r"<(?:function )?([\w.]+)[^>]*>", r"\1", str(plain))


def markdown(docstring):
    """Sections such as `Args:` become lists, and examples become code."""
    paragraphs = []
    for paragraph in docstring.split("\n\n"):
        heading, _, body = paragraph.partition("\n")
        if paragraph.startswith((">>>", " ")):
            paragraph = f"```text\n{textwrap.dedent(paragraph)}\n```"
        elif heading in ("Args:", "Attributes:", "Raises:", "Returns:"):
            paragraph = re.sub(
                r"^(\w[\w, ]*|\*\*\w+):", r"- `\1`:", textwrap.dedent(body), flags=re.M
            )
            paragraph = f"{heading} {paragraph}" if heading == "Returns:" else paragraph
        paragraphs.append(paragraph)
    return "\n\n".join(paragraphs)


def entry(name, value, level):
    return f"{'#' * level} `{name}{signature(value)}`\n\n{markdown(inspect.getdoc(value) or '')}"


def methods(cls):
    owners = [owner for owner in cls.__mro__ if owner.__module__.startswith("jaxbandits")]
    names = {name for owner in owners[:2] for name in vars(owner) if not name.startswith("_")}
    members = ((name, getattr(cls, name)) for name in sorted(names))
    return [(n, m) for n, m in members if inspect.isroutine(m) and inspect.getdoc(m)]


def text():
    parts = ["# API reference", "Built from the docstrings by `python scripts/build_reference.py`."]
    for module in MODULES:
        parts.append(f"## {module.__name__}")
        for name in sorted(module.__all__, key=str.casefold):
            if callable(value := getattr(module, name)):
                parts.append(entry(name, value, 3))
                if name in WITH_METHODS:
                    parts += [
                        entry(f"{name}.{n}", getattr(m, "__func__", m), 4)
                        for n, m in methods(value)
                    ]
    return "\n\n".join(part.rstrip() for part in parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(text(), "utf-8")

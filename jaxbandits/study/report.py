"""Writes a study's data, summary, figures and one self-contained page."""

import base64
import html
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib.figure
import pandas as pd
import xarray as xr

from jaxbandits.components.errors import RefusalError
from jaxbandits.results import cells
from jaxbandits.results.figures import KINDS, MOST_LINES, style
from jaxbandits.results.result import Comparison, Findings
from jaxbandits.study.study_file import Figure, Study
from jaxbandits.system.storage import write_whole

_MOST_ROWS = 200
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_PAGE = """<!doctype html>
<html lang="en"><head><meta charset="utf-8"><title>{title}</title>
<meta name="viewport" content="width=device-width, initial-scale=1"><style>
body {{ font: 15px/1.5 system-ui, sans-serif; max-width: 62em; margin: 2em auto; padding: 0 1em }}
table {{ border-collapse: collapse; display: block; overflow-x: auto }}
th, td {{ padding: .2em .7em; border-bottom: 1px solid #ddd; text-align: right }}
tbody th {{ text-align: left }} img {{ max-width: 100%; width: 44em }}
</style></head><body><h1>{title}</h1>
{body}
</body></html>
"""


def default_figures(results: Comparison) -> dict[str, Figure]:
    datasets = list(results.datasets().values())
    kinds = ["regret", "optimal_rate"] if "mean_regret" in datasets[0] else ["reward"]
    if sum(map(cells.count, datasets)) > MOST_LINES:
        return {}
    figures = {kind: Figure(kind=kind) for kind in (*kinds, "distribution")}
    if any(map(cells.sweep_dimensions, datasets)):
        figures["parameter"] = Figure(kind="parameter", x=_longest_sweep(datasets))
    return figures


def _longest_sweep(datasets: Sequence[xr.Dataset]) -> str | None:
    """The environment's, if it is longer than any policy's and so leaves fewer lines."""
    first = datasets[0]
    longest = max((d.sizes[k] for d in datasets for k in cells.policy_dimensions(d)), default=0)
    longer = [name for name in cells.env_dimensions(first) if first.sizes[name] > longest]
    return (
        cells.parameters_along(first, max(longer, key=first.sizes.__getitem__))[0]
        if longer
        else None
    )


def existing_outputs(folder: Path, figures: Mapping[str, Figure]) -> list[Path]:
    """The files that a study might write over."""
    names = ["results.nc", "summary.csv", "report.html", *(f"{n}.png" for n in figures or KINDS)]
    return [folder / name for name in names if (folder / name).exists()]


def render(results: Findings, figure: Figure, file_format: str = "png") -> bytes:
    if figure.policy is not None:
        if not (isinstance(results, Comparison) and figure.policy in results):
            raise RefusalError(
                f"There is no policy {figure.policy!r} in {list(results.datasets())}."
            )
        results = Comparison({figure.policy: results[figure.policy]})
    canvas, content = matplotlib.figure.Figure(style.SIZE, layout="constrained"), io.BytesIO()
    results.plot(ax=canvas.subplots(), **figure.model_dump(exclude={"policy"}))
    canvas.savefig(content, format=file_format, dpi=150)
    return content.getvalue()


def write_outputs(results: Comparison, folder: Path, study: Study) -> list[Path]:
    """The table, the figures and the page."""
    summary = results.summary()
    # The byte-order mark makes Excel read it as UTF-8.
    table = summary.reset_index().map(_inert).to_csv(index=False)
    write_whole(folder / "summary.csv", table.encode("utf-8-sig"))

    parts = [f"<p>{html.escape(results.heading())}</p>", _section("At the horizon", summary)]
    names = ["summary.csv"]
    for name, figure in (study.figures or default_figures(results)).items():
        write_whole(folder / f"{name}.png", image := render(results, figure))
        names.append(f"{name}.png")
        source = f"data:image/png;base64,{base64.b64encode(image).decode()}"
        parts.append(f'<p><img alt="{html.escape(name)}" src="{source}"></p>')
    first = next(iter(results.values())).data
    if 1 < len(summary) <= 12 and len(results) > 1:
        heading = "Paired differences, with intervals that hold all together"
        parts.append(_section(heading, results.differences()))
    if "final_regret" in first:
        parts.append(_section("The worst 5% of trials, and wrong arms", results.risk()))
    about = {name: result.data.attrs["policy"] for name, result in results.items()}
    for heading, facts in (
        ("Policies", about),
        ("Run on", {key: first.attrs[key] for key in ("versions", "device", "precision")}),
    ):
        parts.append(_section(heading, pd.Series(facts, name="").to_frame()))
    page = _PAGE.format(title=html.escape(study.title), body="\n".join(parts))
    write_whole(folder / "report.html", page.encode())
    return [folder / name for name in (*names, "report.html")]


def _section(heading: str, table: pd.DataFrame) -> str:
    rows = table.to_html(float_format=cells.short, na_rep="", border=0, max_rows=_MOST_ROWS)
    return f"<h2>{heading}</h2>\n{rows}"


def _inert(value: Any) -> Any:
    """Text that a spreadsheet will not run as a formula."""
    risky = isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS)
    return f"'{value}" if risky else value

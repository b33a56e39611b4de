"""Opens a table file, and finds its header: the first row that holds the named columns."""

import collections
import csv
import gzip
import io
import itertools
import json
import re
import unicodedata
import zipfile
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import pandas as pd

from jaxbandits.components.description import suggestion
from jaxbandits.components.errors import RefusalError

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
PARQUET = (".parquet", ".pq")

_SEPARATORS = ",;\t|"
_HEADER_ROWS = 100  # how far down a header may be


class Sheet(NamedTuple):
    """Cells below their header, indexed by the number of each row in a spreadsheet program."""

    source: str
    cells: pd.DataFrame
    separator: str | None = None


def header_key(name: Any) -> str:
    """What two spellings of a column's name share, whatever their case, spaces and underscores."""
    return re.sub(r'[\s_"\ufeff]', "", unicodedata.normalize("NFKC", str(name))).casefold()


def read_text(
    path: Path, names: Collection[str], separator: str | None, encoding: str | None
) -> Sheet:
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        content = file.read()

    def from_line(skipped: int) -> TextIO:
        # Bytes that do not decode become U+FFFD, which is refused in any cell that is used.
        text = io.TextIOWrapper(
            io.BytesIO(content), encoding or json.detect_encoding(content), "replace"
        )
        for _ in range(skipped):
            text.readline()
        return text

    lines = list(itertools.islice(from_line(0), _HEADER_ROWS))
    if not "".join(lines).strip():
        raise RefusalError(f"{path} is empty.")
    splitter = f"[{re.escape(separator or _SEPARATORS)}]"
    _, top = _best_header((re.split(splitter, line) for line in lines), names)
    try:
        separator = separator or csv.Sniffer().sniff(lines[top], _SEPARATORS).delimiter
    except csv.Error:
        raise RefusalError(
            f"{path} has no header of names split by commas, semicolons, tabs or bars; it begins "
            f"{lines[top][:60]!r}. Pass separator= or encoding= if that looks wrong."
        ) from None

    try:
        cells = pd.read_csv(
            from_line(top),
            sep=separator,
            header=None,
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError:
        _require_well_formed(path, from_line(top), separator, top)
        raise
    if len(cells) < sum(1 for _ in from_line(top)):  # a stray quotation mark can swallow rows
        _require_well_formed(path, from_line(top), separator, top)
    cells.index += top
    return Sheet(str(path), _below_header(cells, 0), separator)


def read_workbook(path: Path, names: Collection[str], sheet: str | None) -> Sheet:
    try:
        sheets = pd.read_excel(path, None, header=None, dtype=object, keep_default_na=False)
    except (ValueError, KeyError, zipfile.BadZipFile) as error:
        raise RefusalError(f"{path} is damaged, or is not a workbook: {error}") from error
    if sheet is not None:
        if sheet not in sheets:
            raise RefusalError(f"{path} has no sheet {sheet!r}. {suggestion(str(sheet), sheets)}")
        sheets = {sheet: sheets[sheet]}
    headers = {
        name: _best_header(cells.head(_HEADER_ROWS).to_numpy(), names)
        for name, cells in sheets.items()
        if len(cells)
    }
    if not headers:
        raise RefusalError(f"{path} is empty.")
    complete = [name for name, (found, _) in headers.items() if found == len(set(names))]
    if len(complete) > 1:
        raise RefusalError(
            f"{path} has these columns in the sheets {complete}: choose with sheet=."
        )
    best = max(headers, key=lambda name: headers[name][0])
    cells = sheets[best].mask(sheets[best].isna(), "#ERROR!")  # an empty cell is "", not NaN
    return Sheet(f"{path}, sheet {best!r}", _below_header(cells, headers[best][1]))


def _best_header(rows: Iterable[Iterable[Any]], names: Collection[str]) -> tuple[int, int]:
    """How many of the names the likeliest header holds, and its position."""
    wanted = collections.Counter(map(header_key, set(names)))
    scores = []
    for row in rows:
        keys = [key for key in map(header_key, row) if key]
        scores.append((sum(wanted[key] for key in set(keys)), min(len(keys), 2)))
    return max(scores)[0], scores.index(max(scores))


def _below_header(cells: pd.DataFrame, top: int) -> pd.DataFrame:
    body = cells.iloc[top + 1 :].set_axis(list(cells.iloc[top]), axis=1)
    return body.set_axis(body.index + 1)


def _require_well_formed(path: Path, text: TextIO, separator: str, top: int) -> None:
    rows = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
    number, width = top, 0
    try:
        for row in rows:
            number, width = number + 1, width or len(row)
            if len(row) > width:
                raise RefusalError(
                    f"{path}, row {number}: there are {len(row)} cells under a header of {width}. "
                    f"Put quotation marks around any text or number that holds {separator!r}."
                )
    except csv.Error as error:
        raise RefusalError(
            f"{path}, row {number + 1}: a quotation mark is out of place or never closed "
            f'({error}). Inside a quoted cell, write it twice: "".'
        ) from None

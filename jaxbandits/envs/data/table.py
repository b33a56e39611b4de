"""The one reader of users' tables."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeAlias, TypedDict

import numpy as np
import pandas as pd

from jaxbandits.components.description import suggestion
from jaxbandits.components.errors import RefusalError
from jaxbandits.envs.data import files
from jaxbandits.envs.data.column import Column, is_blank

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame

_TOTAL = re.compile(
    r"\s*((grand |sub)?total(s|e|es|t)?|sum(me|a|ma)?|gesamt|totaal|итого|合计|合計):?\s*", re.I
)


class Reading(TypedDict, total=False):
    """How to read a file, where it does not show by itself. See `read_table`."""

    sheet: str | None
    separator: str | None
    decimal: str | None
    encoding: str | None


class Table:
    """Rows that are not blank, under a header that is matched loosely."""

    def __init__(
        self, sheet: files.Sheet, names: Sequence[str], decimal: str | None, row_word: str
    ) -> None:
        self.source, self._cells, self._row_word = sheet.source, sheet.cells, row_word
        self._marks = decimal, "," if sheet.separator == ";" else "."
        self._headers = [_header_text(header) for header in sheet.cells.columns]
        positions = [self._position(name) for name in names]
        if len(set(positions)) < len(positions):
            twice = self._headers[max(positions, key=positions.count)]
            raise RefusalError(f"The column {twice!r} is named twice: give each role its own.")
        if len(blank := self._rows_where(positions[0], lambda cell, _: is_blank(cell))):
            self._cells = self._cells.iloc[np.delete(np.arange(len(self)), blank)]
        if not len(self):
            raise RefusalError(f"{self.source} has a header, and no rows below it.")
        repeated = self._rows_where(positions[0], lambda cell, header: str(cell) == str(header))
        if len(repeated):
            raise RefusalError(f"{self.place(repeated[0])} repeats the header: drop that row.")
        if self.says_total(len(self) - 1, most=1):
            raise RefusalError(
                f"{self.place(len(self) - 1)} looks like a row of totals: drop it, or if it is "
                "data, move it up from the last place."
            )

    def __len__(self) -> int:
        return len(self._cells)

    def __getitem__(self, name: str) -> Column:
        position = self._position(name)
        return Column(
            self._headers[position], self._cells.iloc[:, position], self.place, *self._marks
        )

    def place(self, row: int) -> str:
        """Where the user finds a row."""
        return f"{self.source}, {self._row_word} {self._cells.index[row]}"

    def other_names(self, names: Iterable[str]) -> list[str]:
        """The other columns' names, sorted. One without a name is a saved index or a margin."""
        taken = set(map(self._position, names))
        others = (header for i, header in enumerate(self._headers) if i not in taken)
        named = (header for header in others if header and not header.startswith("Unnamed: "))
        return sorted(named, key=files.header_key)

    def says_total(self, row: int, most: float) -> bool:
        """Whether a cell of this row reads "Total", and at most `most` in its column do."""
        return any(
            _TOTAL.fullmatch(str(cell)) and (self._cells.iloc[:, i] == cell).sum() <= most
            for i, cell in enumerate(self._cells.iloc[row])
        )

    def _position(self, name: str) -> int:
        key = files.header_key(name)
        found = [i for i, header in enumerate(self._headers) if files.header_key(header) == key]
        found = [i for i in found if self._headers[i] == name] or found
        if len(found) > 1:
            numbers = " and ".join(str(i + 1) for i in found)
            raise RefusalError(f"{self.source}: columns {numbers} are all {name!r}: rename one.")
        if not found:
            known = [header for header in self._headers if header]
            hint = suggestion(str(name), known)
            if any(key in re.split(r"[,;|]", files.header_key(header)) for header in known):
                hint = f"Its header splits into {known}: pass separator=."
            elif any("\ufffd" in header for header in known):
                hint = "Its header is not UTF-8: pass encoding=, such as encoding='cp1252'."
            raise RefusalError(f"{self.source} has no column {name!r}. {hint}")
        return found[0]

    def _rows_where(self, first: int, holds: Callable[[Any, Any], bool]) -> np.ndarray:
        """The rows in which `holds(cell, header)` in every column. Few get past the first."""
        rows = np.arange(len(self))
        for position in (first, *range(len(self._headers))):
            codes, cells = pd.factorize(
                self._cells.iloc[rows, position].astype(object), use_na_sentinel=False
            )
            header = self._cells.columns[position]
            rows = rows[np.array([holds(cell, header) for cell in cells], bool)[codes]]
            if not len(rows):
                break
        return rows


def read_table(
    table: Source,
    names: Iterable[str | None],
    *,
    sheet: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> Table:
    """A DataFrame, or a CSV, TSV, Excel or Parquet file, that has the named columns.

    Args:
        sheet: of a workbook; by default, the one that has the columns.
        separator: of a text file; by default, the one in its header.
        decimal: "." or ","; by default, as each column's numbers show.
        encoding: of a text file; by default UTF-8, or the UTF-16 or UTF-32 that it announces.
    """
    wanted = [name for name in names if name is not None]
    if decimal not in (None, ".", ","):
        raise RefusalError(f"decimal={decimal!r} must be '.' or ','.")
    if separator is not None and len(separator) != 1:
        raise RefusalError(f"separator={separator!r} must be one character.")
    if isinstance(table, pd.DataFrame):
        return _from_frame("The table", table, wanted, decimal)
    if not isinstance(table, str | os.PathLike):
        raise RefusalError(f"table is a {type(table).__name__}: give a path or a pandas DataFrame.")
    path = Path(table).expanduser()
    if path.suffix.lower() in files.PARQUET:
        return _from_frame(str(path), pd.read_parquet(path), wanted, decimal)
    if path.suffix.lower() in files.WORKBOOKS:
        return Table(files.read_workbook(path, wanted, sheet), wanted, decimal, "row")
    return Table(files.read_text(path, wanted, separator, encoding), wanted, decimal, "row")


def _from_frame(source: str, frame: pd.DataFrame, names: list[str], decimal: str | None) -> Table:
    # A groupby leaves its keys in the index. Any other index, such as ids, is no feature.
    wanted = set(map(files.header_key, names)) - set(map(files.header_key, frame.columns))
    levels = [n for n in frame.index.names if n is not None and files.header_key(n) in wanted]
    frame = frame.assign(**{str(name): frame.index.get_level_values(name) for name in levels})
    return Table(files.Sheet(source, frame), names, decimal, "row with index")


def _header_text(header: Any) -> str:
    return "" if is_blank(header) else str(header).strip()

"""One column of a user's table: its values, and errors that name the row."""

import re
import unicodedata
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from jaxbandits.components.errors import RefusalError
from jaxbandits.envs.data.numerals import read_numbers

_WHOLE = re.compile(r"(-?\d+)(?:\.0*)?")
_NUMBER_LIKE = re.compile(
    r"[-+\u2212\s.,($€£¥]*\d[\d\s.,'\u2019%)$€£¥]*([eE][-+]?\d+| \w{1,3})?\s*"
)
_INVISIBLE = re.compile("[\0\u200b\ufeff]")
_ORNAMENTS = re.compile("[.]$|[*'\"\u2018\u2019\u201c\u201d]")
_UNDECODED = "\ufffd"
# As programs write a missing value. "None" and "NA" are left out: they are often real names.
_MISSING = re.compile(r"nan|#?n/a|null|#(div/0|value|ref|name|num|error)[!?]", re.I)


class Column:
    """Each distinct cell is read once, so that a long column costs little more than a short one.

    Attributes:
        codes: each row's position in `distinct`.
        distinct: the cells, in order of first appearance.
    """

    def __init__(
        self,
        name: str,
        cells: pd.Series,
        place: Callable[[int], str],
        decimal: str | None,
        usual_decimal: str,
    ) -> None:
        self.name, self._place = name, place
        self._decimal, self._usual_decimal = decimal, usual_decimal
        self.codes, distinct = pd.factorize(cells, use_na_sentinel=False)
        self.distinct = np.asarray(distinct, object)

    def refuse(self, rows: np.ndarray, cause: str) -> None:
        """Raise a `ValueError` about the first marked row, if there is one."""
        if not rows.any():
            return
        first, others = int(rows.argmax()), int(rows.sum()) - 1
        cell = self.distinct[self.codes[first]]
        subject = "the cell" if is_blank(cell) else repr(cell)
        more = f" The same goes for {others:,} more." if others else ""
        raise RefusalError(f"{self._place(first)}, column {self.name!r}: {subject} {cause}.{more}")

    def numbers(self, *, whole: bool = False) -> np.ndarray:
        """Each row's finite value."""

        def refuse(marked: np.ndarray, cause: str) -> None:
            if marked.any():
                self._require_filled()
                self.refuse(marked[self.codes], cause)

        values = read_numbers(
            self.distinct, refuse, decimal=self._decimal, usual=self._usual_decimal, whole=whole
        )
        return values[self.codes]

    def counts(self) -> np.ndarray:
        values = self.numbers(whole=True)
        self.refuse(values < 0, "is negative, and so not a count")
        self.refuse(values != np.round(values), "is not a whole number, and so not a count")
        return values

    def holds_numbers(self) -> bool:
        """Whether most values are numbers, so that any other is a mistake and not a category."""
        sample = self.distinct[:1000]
        return 2 * sum(bool(_NUMBER_LIKE.fullmatch(str(cell))) for cell in sample) > len(sample)

    def texts(self) -> np.ndarray:
        """Each row as text."""
        return self._distinct_texts()[self.codes]

    def categories(self, *, sort: bool = True) -> tuple[np.ndarray, list[str]]:
        """Each row's category, and their names: sorted, as numbers if all are; or as they come."""
        texts = self._distinct_texts()
        missing = np.array([bool(_MISSING.fullmatch(text)) for text in texts])
        self.refuse(missing[self.codes], "stands for a missing value: fill it in, or drop the row")
        codes, names = pd.factorize(texts, sort=sort)
        if sort and pd.notna(values := pd.to_numeric(names, errors="coerce")).all():
            order = np.argsort(values, kind="stable")
            codes, names = np.argsort(order)[codes], names[order]
        self._warn_of_lookalikes(names)
        return codes[self.codes], names.tolist()

    def _distinct_texts(self) -> np.ndarray:
        self._require_filled()
        texts = [_plain_text(cell) for cell in self.distinct]
        self.refuse(
            np.array([_UNDECODED in text for text in texts])[self.codes],
            "holds bytes that are not UTF-8: save the file as UTF-8, or pass encoding=, such as "
            "encoding='cp1252'",
        )
        wholes = [_WHOLE.fullmatch(text) for text in texts]
        if all(wholes):  # 14.0 is what a spreadsheet or a float column makes of item 14
            texts = [whole[1] for whole in wholes if whole]
        return np.array(texts, object)

    def _require_filled(self) -> None:
        blank = np.array([is_blank(cell) for cell in self.distinct])
        self.refuse(blank[self.codes], "is empty: fill it in, or drop the row")

    def _warn_of_lookalikes(self, names: np.ndarray) -> None:
        seen: dict[str, str] = {}
        for name in names:
            key = _ORNAMENTS.sub("", unicodedata.normalize("NFKC", name).casefold())
            if seen.setdefault(key, name) != name:
                warnings.warn(
                    f"Column {self.name!r} holds both {seen[key]!r} and {name!r}, which count as "
                    "different. If they are one, spell them alike.",
                    stacklevel=4,
                )
                return


def _plain_text(cell: Any) -> str:
    """The same for cells that look the same."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", str(cell))).split())


def is_blank(cell: Any) -> bool:
    return not cell.strip() if isinstance(cell, str) else pd.isna(cell) is True

"""Numbers as people and spreadsheets spell them."""

import re

import numpy as np
import polars as pl

from comove.base.arrays import Floats, Ints
from comove.base.errors import InputError
from comove.tables.files.notes import quoted

MISSING = ["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "null", "NULL", "None", "ND", "-", "--", ".", "?"]
DATE = (
    r"\d{1,4}[-/.](\d\d?|[^\W\d]{3,9})[-/.]\d{1,4}|\d\d?:\d\d|^\d{4}-\d\d$"
    r"|^(\d\d? )?[A-Z][a-z]{2,8}[ -](\d\d?,? )?\d{4}$"
)
# A number with something about it, such as a unit or a word, or a spreadsheet's error in its place.
NEARLY_A_NUMBER = r"^#[A-Z/0]+[!?]$|^\W{0,3}\d[\d\s.,'\uff0e]*([eE][-+]?\d+)?(\s?[^\s\d]{1,4})?$|^[a-z]+ \W?\d+[.,]\d+$"
_OTHER = {".": ",", ",": "."}
_EITHER = "could have decimals or thousands; say which mark is the decimal one with --decimal-comma or --decimal-point"
_WORTH_THREADS = 50_000
_CURRENCY = r"\s*[$€£¥]\s*"


def _grouped(mark: str) -> str:
    """A whole number whose thousands are set apart by `mark`, or by a space or an apostrophe."""
    lakhs = r"(?:,\d\d)*" if mark == "," else ""
    return rf"[-+]?[1-9]\d{{0,2}}{lakhs}(?:[{mark}\s'\u2019]\d{{3}})+"


def _undressed(cells: pl.Series) -> pl.Series:
    """Without a currency sign, and with a plain minus in front for each way of writing one."""
    cells = cells.str.strip_chars().str.replace("\u2212", "-", literal=True).str.replace(_CURRENCY, "")
    return cells.str.replace(r"^\((\d[^()]*)\)$|^(\d[\d.,\s]*)-$", "-$1$2")


def decimal_mark(cells: pl.Series, width: int, separator: str) -> str | None:
    """The mark that a sample of whole rows shows to be the decimal one, if it does."""
    if separator not in ";\t" and not cells.str.contains(",", literal=True).any():
        return "." if cells.head(2000).str.contains(r"^\W*(\d{4,}\.\d|0\.\d|\d+\.(\d\d?|\d{4,})$)").any() else None
    cells = _undressed(cells.head(max(20_000, 4 * width))).str.strip_suffix("%")
    either = {mark: cells.str.contains(rf"^[-+]?[1-9]\d{{0,2}}\{mark}\d{{3}}$").fill_null(False) for mark in _OTHER}
    votes = {}
    for mark, other in _OTHER.items():
        decimal = rf"^(({_grouped(other)}|[-+]?\d*)\{mark}\d+([eE][-+]?\d+)?|[-+]?\d{{1,3}}(\{other}\d{{3}}){{2,}})$"
        votes[mark] = (cells.str.contains(decimal) & ~either[mark]).sum()
    for mark, other in _OTHER.items():
        # One mistyped cell must not turn every 1.234 into 1234.
        if votes[mark] > max(votes[other], either[other].sum() / 20 if mark == "," else 0):
            return mark
    if separator in ";\t":
        dotted, short = either["."].arg_true(), cells.str.contains(r"^-?[1-9]\d?\d?$").arg_true()
        if (doubtful := np.isin(dotted.to_numpy() % width, short.to_numpy() % width)).any():
            raise InputError(f"{quoted(cells[dotted[int(doubtful.argmax())]])} {_EITHER}")
    return None


def as_numbers(cells: pl.Series, mark: str | None) -> tuple[Floats, Ints]:
    """The cells' values, and the places of those that are neither a number nor a mark for a missing one."""
    cell = pl.first()
    if mark == ",":
        cell = pl.when(~cell.str.contains(".", literal=True)).then(cell.str.replace(",", ".", literal=True))
    if mark == "," or len(cells) > _WORTH_THREADS:
        plain = cells.to_frame().lazy().select(cell.cast(pl.Float64, strict=False)).collect().to_series()
    else:
        plain = cells.cast(pl.Float64, strict=False)
    values = plain.to_numpy(writable=True)
    if plain.null_count() == cells.null_count():
        return values, np.empty(0, np.int64)
    places = (plain.is_null() & cells.is_not_null()).arg_true()
    spelled = cells.gather(places).str.strip_chars()
    known = spelled.to_frame().select(cell.cast(pl.Float64, strict=False)).to_series()
    values[places] = known.to_numpy()
    odd = known.is_null() & ~spelled.is_in(MISSING)
    if not odd.any():
        return values, np.empty(0, np.int64)
    places, dressed = places.filter(odd), _dressed_numbers(spelled.filter(odd), mark)
    values[places] = dressed.to_numpy()
    return values, places.filter(dressed.is_null()).to_numpy().astype(np.int64)


def _dressed_numbers(cells: pl.Series, mark: str | None) -> pl.Series:
    cell, percent = pl.first(), cells.str.ends_with("%")
    frame = _undressed(cells.str.strip_suffix("%")).to_frame()
    if mark:
        other = _OTHER[mark]
        is_grouped = cell.str.contains(rf"^{_grouped(other)}(\{mark}\d*)?$")
        bare = pl.when(is_grouped).then(cell.str.replace_all(rf"[{other}\s'\u2019]", ""))
        cell = bare.when(~cell.str.contains(other, literal=True)).then(cell).str.replace(",", ".", literal=True)
    return frame.select(cell.cast(pl.Float64, strict=False) / (1 + 99 * percent.cast(pl.Float64))).to_series()


def not_a_number(column: str, cell: str, row: int, mark: str | None) -> InputError:
    where = f"column {quoted(column)} has {quoted(cell)} in data row {row + 1}"
    if mark is None and re.fullmatch(rf"\W*{_grouped(',')}\W*", cell):
        return InputError(f"{where}, which {_EITHER}")
    advice = "correct it or leave the cell empty"
    if re.fullmatch(r"\W*\d+[.,]\d+", cell, re.ASCII):
        advice = f"pass --decimal-{'point' if mark == ',' else 'comma'} if that is how all are written"
    elif re.search(NEARLY_A_NUMBER, cell.strip()) and not cell.startswith("#"):
        advice = "save it as a plain number, with no unit"
    return InputError(f"{where}, which is not a number; {advice}, or pass --ignore {column!r}")

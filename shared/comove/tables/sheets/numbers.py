"""Numbers as people and spreadsheets spell them, and numbers that stand for no value."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np
import polars as pl

from comove.base.arrays import Array, Flags, Floats, Ints
from comove.base.errors import InputError
from comove.tables.sheets.layout import Layout, quoted

MISSING = ["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "null", "NULL", "None", "ND", "-", "--", ".", "?"]
_NUMBER = r"\W{0,3}\d(?:[\d\s.,'\uff0e]*?\d)??(?:[eE][-+]?\d+)?"
_UNIT = r"(?:1/)?[^\s\d.,:;)%+-][^\s\d]{0,19}(?: [^\s\d]{1,3})?(?:[23](?:/[a-z]+)?)?"
# A number with something about it, such as a unit or a word, or a spreadsheet's error in its place.
NEARLY_A_NUMBER = rf"^#[A-Z/0]+[!?]$|^{_NUMBER}\s?(?:{_UNIT}|\W{{0,2}})$|^[A-Za-z]+ \W?\d+[.,]\d+$"
_SCALES = {"%": 0.01, "k": 1e3, "K": 1e3, "M": 1e6, "B": 1e9, "T": 1e12}
_OTHER = {".": ",", ",": "."}
_EITHER = "could have decimals or thousands; say which mark is the decimal one with --decimal-comma or --decimal-point"
_WORTH_THREADS, _ROWS_JUDGED = 50_000, 500
_NINES = np.subtract.outer(10.0 ** np.arange(2, 10), 0.1 ** np.arange(6)).ravel()
_CODES = np.array(
    [*_NINES[2:], *-_NINES, *range(-8888, 0, 1111), -32767, -32768, 32767, 65535, 2**31, -(2**31), 1e20, -1e20],
    np.float32,
)


def _grouped(mark: str) -> str:
    """A whole number whose thousands are set apart by `mark`, or by a space or an apostrophe."""
    lakhs = r"(?:,\d\d)*" if mark == "," else ""
    return rf"[-+]?[1-9]\d{{0,2}}{lakhs}(?:[{mark}\s'\u2019]\d{{3}})+"


def _undressed(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Each cell without its currency and its unit, and with a plain minus for each way of writing one; and the unit."""
    cells = cells.str.strip_chars().str.replace("\u2212", "-", literal=True).str.replace(r"\s*\p{Sc}\s*", "")
    unit = cells.str.extract(rf"^{_NUMBER}\)?\s?(%|{_UNIT})$").fill_null("")
    return cells.str.strip_suffix(unit).str.strip_chars().str.replace(r"^\((\d[^()]*)\)$|^(\d.*)-$", "-$1$2"), unit


def decimal_mark(cells: pl.Series, width: int, separator: str) -> str | None:
    """The mark that a sample of whole rows shows to be the decimal one, if it does."""
    if (width == 1 or separator not in ";\t") and not cells.str.contains(",", literal=True).any():
        return "." if cells.head(2000).str.contains(r"^\W*(\d{4,}\.\d|0\.\d|\d+\.(\d\d?|\d{4,})$)").any() else None
    cells = _undressed(cells.head(max(20_000, 4 * width)))[0]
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


class NumberParser:
    """Reads text as numbers. Cells come in one series, with the `places` in it of each row of some `columns`."""

    def __init__(self, layout: Layout, mark: str | None = None) -> None:
        self.mark = mark if layout.decimal_comma is None else ",."[not layout.decimal_comma]
        self._missing = [*MISSING, *layout.missing]
        self._units: dict[int, str] = {}

    def texts(self, cells: pl.Series, places: Ints, columns: Sequence[int]) -> list[int]:
        """The columns of a sample that are mostly not numbers. A unit that most of a column has becomes its own."""
        places = places[:: 1 + len(places) // _ROWS_JUDGED]
        cells, places = cells.gather(places.ravel()), np.arange(places.size).reshape(places.shape)
        values, wrong = self._parse(cells, places, columns)
        if (is_dressed := cells.gather(first := places[wrong][: 8 * len(columns)]).str.contains(NEARLY_A_NUMBER)).any():
            first = first[is_dressed.to_numpy()]
            found = pl.DataFrame({"at": first % len(columns), "unit": _undressed(cells.gather(first))[1]})
            usual = found.group_by("at").agg(pl.col("unit").mode().min()).iter_rows()
            is_usual = 2 * wrong.sum(axis=0) > np.isfinite(values).sum(axis=0)
            self._units |= {columns[at]: unit for at, unit in usual if is_usual[at]}
            values, wrong = self._parse(cells, places, columns)
        return [columns[at] for at in np.flatnonzero(wrong.sum(axis=0) > np.isfinite(values).sum(axis=0)).tolist()]

    def read(self, cells: pl.Series, places: Ints, columns: Sequence[int], names: Sequence[str], top: int) -> Floats:
        if not columns:
            return np.empty((len(places), 0))
        values, wrong = self._parse(cells, places, columns)
        for row, at in np.argwhere(wrong)[:1].tolist() if wrong.any() else ():
            raise not_a_number(names[columns[at]], cells[int(places[row, at])], top + row, self.mark)
        return values

    def _parse(self, cells: pl.Series, places: Ints, columns: Sequence[int]) -> tuple[Floats, Flags]:
        """The values, and which cells are neither a number nor a mark for a missing one."""
        plain, wrong = self._plain(cells), np.zeros(places.shape, np.bool_)
        values = plain.fill_null(np.nan).to_numpy().take(places)
        if not len(odd := np.flatnonzero((plain.is_null() & cells.is_not_null()).to_numpy().take(places))):
            return values, wrong
        spelled = cells.gather(places.flat[odd]).str.strip_chars()
        values.flat[odd] = (plain := self._plain(spelled)).to_numpy()
        if (is_odd := plain.is_null() & ~spelled.is_in(self._missing).fill_null(True)).any():
            odd, (bare, unit) = odd[is_odd.to_numpy()], _undressed(spelled.filter(is_odd))
            own = pl.Series([self._units.get(column, "") for column in columns]).gather(odd % len(columns))
            scale = unit.replace_strict(_SCALES, default=None, return_dtype=pl.Float64).set(own != "", None)
            dressed = self._bare(bare) / (1 / scale.set((unit == own) | (unit == ""), 1))
            values.flat[odd], wrong.flat[odd] = dressed.to_numpy(), dressed.is_null().to_numpy()
        return values, wrong

    def _plain(self, cells: pl.Series) -> pl.Series:
        cell = pl.first()
        if self.mark == ",":
            cell = pl.when(~cell.str.contains(".", literal=True)).then(cell.str.replace(",", ".", literal=True))
        elif len(cells) < _WORTH_THREADS:
            return cells.cast(pl.Float64, strict=False)
        return cells.to_frame().lazy().select(cell.cast(pl.Float64, strict=False)).collect().to_series()

    def _bare(self, cells: pl.Series) -> pl.Series:
        """Numbers that may have their thousands set apart."""
        if self.mark:
            is_grouped = cells.str.contains(rf"^{_grouped(_OTHER[self.mark])}(\{self.mark}\d*)?$")
            cells = cells.str.replace_all(rf"[{_OTHER[self.mark]}\s'\u2019]", "").zip_with(is_grouped, cells)
        return self._plain(cells)


def not_a_number(column: str, cell: str, row: int, mark: str | None = ".") -> InputError:
    where = f"column {quoted(column)} has {quoted(cell)} in data row {row + 1}"
    if mark is None and re.fullmatch(rf"\W*{_grouped(',')}\D*", cell):
        return InputError(f"{where}, which {_EITHER}")
    advice = f"if it means no value pass --missing {cell.strip()[:80]!r}"
    if re.fullmatch(r"[-+\s]*\d+[.,]\d+", cell, re.ASCII):
        advice = f"pass --decimal-{'point' if mark == ',' else 'comma'} if that is how all are written"
    elif re.fullmatch(rf"{_NUMBER}\s?{_UNIT}", cell.strip()):
        advice = f"give the whole column one unit; {advice}"
    return InputError(f"{where}, which is not a number like the others; {advice}, or pass --ignore {column!r}")


def without_codes(values: Floats, layout: Layout, names: Iterable[str], series: Array) -> Floats:
    """With NaN for the numbers that `--missing` names. `series` has each column's, or row's, place among `names`.

    Any other code for "no value" is refused. It is a series' least or greatest number, and lies far from all its
    others. Real spikes do too, so it must also be a usual code, such as -999, or keep coming and be further off.
    """
    for text in layout.missing:
        with suppress(ValueError):  # As near as 32 bits get.
            values = np.where(np.isclose(values, float(text.replace(",", ".")), 2e-7, 0), np.nan, values)
    if not values.size or "none" in layout.missing:
        return values
    codes = np.unique((ends := _ends(values, series))[np.isfinite(ends)])
    # In 32 bits, 999999.99 is a round million, which is an ordinary amount.
    is_round = np.isin(np.abs(codes), 10.0 ** np.arange(2, 10))
    usual = codes[np.isin(codes.clip(-1e20, 1e20).astype(np.float32), _CODES) & ~is_round].tolist()
    for code in dict.fromkeys([*usual, *codes[codes < 0][:3].tolist(), 99, 99.9]):
        holders = np.flatnonzero((ends == code).any(axis=0))[:32]
        owns = [values[:, at] if values.ndim > 1 else values[series == at] for at in holders]
        count = sum(np.count_nonzero(own == code) for own in owns)
        is_suspect = count > 2 or (code in usual and (count > 1 or code < -99))
        for at, own in zip(holders, owns, strict=True) if is_suspect else ():
            if _is_far(code, own[np.isfinite(own) & (own != code)], code in usual):
                name = list(names)[series[at] if values.ndim > 1 else at]
                text = f"{code:.7g}" if code % 1 or abs(code) > 1e15 else f"{code:.0f}"
                raise InputError(
                    f"{quoted(name)} has {text}, far from its other values, as if it were a code; if it means no "
                    f"value pass --missing {text!r}, and otherwise --missing 'none'"
                )
    return values


def _is_far(code: float, rest: Floats, is_usual: bool) -> bool:
    if (gap := np.abs(rest - code).min(initial=np.inf)) <= abs(code) / 4 or len(np.unique(rest)) < 3:
        return False
    spread = np.ptp(np.quantile(rest, [0.25, 0.75]) if is_usual else rest)
    return bool(gap > (1 if code < 0 < rest.min() else 3) * spread)


def _ends(values: Floats, series: Array) -> Floats:
    """Each series' least number, and below it its greatest."""
    if values.ndim == 1:
        ends, known = np.zeros((2, series.max() + 2)), np.where(np.isnan(values), 0, values)
        np.minimum.at(ends[0], series, known)
        np.maximum.at(ends[1], series, known)
        return ends[:, :-1]
    fold = 64 if values.flags.c_contiguous and len(values) > 1024 else 1  # NumPy is slow on short rows.
    body, tail = values[: len(values) // fold * fold].reshape(-1, fold * values.shape[1]), values[-fold:]
    return np.array([end.reduce(end(end.reduce(body).reshape(fold, -1), tail)) for end in (np.fmin, np.fmax)])

"""Numbers as people and spreadsheets spell them, and numbers that stand for no value."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from comove.base.arrays import Floats, Ints
from comove.base.errors import InputError
from comove.tables.sheets.layout import Layout
from comove.tables.sheets.notes import quoted

MISSING = ["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "null", "NULL", "None", "ND", "-", "--", ".", "?"]
_NUMBER = r"\W{0,3}\d(?:[\d\s.,'\uff0e]*\d)?(?:[eE][-+]?\d+)?"
_UNIT = r"[^\s\d.,:;)%+-][^\s\d]{0,11}(?:[23](?:/[a-z]+)?)?"
# A number with something about it, such as a unit or a word, or a spreadsheet's error in its place.
NEARLY_A_NUMBER = rf"^#[A-Z/0]+[!?]$|^{_NUMBER}\s?(?:{_UNIT}|\W{{0,2}})$|^[a-z]+ \W?\d+[.,]\d+$"
_SCALES = {"%": 0.01, "k": 1e3, "K": 1e3, "M": 1e6, "B": 1e9}
_OTHER = {".": ",", ",": "."}
_EITHER = "could have decimals or thousands; say which mark is the decimal one with --decimal-comma or --decimal-point"
_WORTH_THREADS = 50_000
_USUAL_CODE = re.compile(
    r"-9{2,}(\.9+)?|99\.99+|9{3,}(\.9+)?|-(?P<digit>[1-8])(?P=digit){3,}|-3276[78]|-?214748364[78]|.*e\+[23]\d"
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
    if separator not in ";\t" and not cells.str.contains(",", literal=True).any():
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
    """Reads text as numbers. The cells that it is given are those of some columns, row after row."""

    def __init__(self, layout: Layout, mark: str | None = None) -> None:
        self.mark = mark if layout.decimal_comma is None else ",."[not layout.decimal_comma]
        self._missing = [*MISSING, *layout.missing]
        self._units: dict[int, str] = {}

    def texts(self, cells: pl.Series, columns: Sequence[int]) -> list[int]:
        """The columns of a sample that are mostly not numbers. A unit that most of a column has becomes its own."""
        values, wrong = self._parse(cells, columns)
        numbers = np.count_nonzero(~np.isnan(values), axis=0)
        most = np.bincount(wrong % len(columns), minlength=len(columns))
        suspects = [place for place in np.flatnonzero(most).tolist() if 2 * most[place] > numbers[place]]
        if not suspects:
            return []
        first = wrong[: 8 * len(columns)]
        bare, unit = _undressed(cells.gather(first))
        found = pl.DataFrame({"place": first % len(columns), "unit": unit}).filter(self._bare(bare).is_not_null())
        usual = dict(found.group_by("place").agg(pl.col("unit").mode().min()).iter_rows())
        self._units |= {columns[place]: usual[place] for place in suspects if place in usual}
        if usual:
            values, wrong = self._parse(cells, columns)
        wrongs = np.bincount(wrong % len(columns), minlength=len(columns))
        return [
            columns[place] for place in np.flatnonzero(wrongs > np.count_nonzero(~np.isnan(values), axis=0)).tolist()
        ]

    def read(self, cells: pl.Series, columns: Sequence[int], names: Sequence[str], rows_before: int) -> Floats:
        values, wrong = self._parse(cells, columns)
        for place in wrong[:1].tolist():
            row, column = divmod(place, len(columns))
            raise not_a_number(names[columns[column]], cells[place], rows_before + row, self.mark)
        return values

    def _parse(self, cells: pl.Series, columns: Sequence[int]) -> tuple[Floats, Ints]:
        """The values, and the places of the cells that are neither a number nor a mark for a missing one."""
        plain = self._plain(cells)
        values, wrong = plain.to_numpy(writable=True), np.empty(0, np.int64)
        if plain.null_count() > cells.null_count():
            places = (plain.is_null() & cells.is_not_null()).arg_true()
            spelled = cells.gather(places).str.strip_chars()
            values[places] = (known := self._plain(spelled)).to_numpy()
            if (odd := known.is_null() & ~spelled.is_in(self._missing)).any():
                places, (bare, unit) = places.filter(odd), _undressed(spelled.filter(odd))
                own = pl.Series([self._units.get(column, "") for column in columns]).gather(places % len(columns))
                scale = unit.replace_strict(_SCALES, default=None, return_dtype=pl.Float64).set(own != "", None)
                dressed = self._bare(bare) / (1 / scale.set((unit == own) | (unit == ""), 1))
                values[places], wrong = dressed.to_numpy(), places.filter(dressed.is_null()).to_numpy().astype(np.int64)
        return values.reshape(-1, len(columns)), wrong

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
        advice = "give the whole column one unit"
    return InputError(f"{where}, which is not a number like the others; {advice}, or pass --ignore {column!r}")


def without_codes(values: Floats, layout: Layout) -> Floats:
    """With NaN for the numbers that `--missing` names, to the precision of a 32-bit float."""
    if not layout.missing:
        return values
    codes = pl.Series(layout.missing).str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).drop_nulls()
    return np.where(np.isclose(values[..., None], codes, rtol=2e-7, atol=0).any(axis=-1), np.nan, values)


def refuse_codes(values: Floats, names: Sequence[str], streams: Ints | None = None) -> None:
    """A code for "no value" is a series' least or greatest number, and lies far from all its others.

    Real spikes do too, so it must also be a usual code, such as -999, or be whole, negative and in several series.
    """
    if not values.size:
        return
    ends = np.concatenate([np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)])
    with np.errstate(all="ignore"):
        ends = np.unique(ends[((ends % 1 == 0) | (np.log10(np.abs(ends)) % 1 > 0.99)) & (ends != 0)])
    for rank, code in enumerate(ends.tolist()):
        text = f"{code:.7g}" if code % 1 or abs(code) > 1e15 else f"{code:.0f}"
        if not (is_usual := _USUAL_CODE.fullmatch(text)) and (code > 0 or code % 1 or rank > 2):
            continue
        rows, columns = np.nonzero(values == code)
        series = np.unique(columns if streams is None else streams[rows])
        if len(rows) < 2 - int(code <= -999) or not (is_usual or 1 < len(series) < len(rows)):
            continue
        for one in series[:8].tolist():
            rest = values[:, one] if streams is None else values[streams == one, 0]
            rest = rest[np.isfinite(rest) & (rest != code)]
            if len(np.unique(rest)) < 3 or rest.min() < code < rest.max():
                continue
            spread = np.ptp(np.quantile(rest, [0.25, 0.75]) if is_usual else rest)
            if np.abs(rest - code).min() > max(3 * spread, abs(code) / 4):
                raise InputError(
                    f"{quoted(names[one])} has {text}, far from its other values, as if it were a code; if it means no "
                    f"value pass --missing {text!r}, and otherwise --missing 'none'"
                )

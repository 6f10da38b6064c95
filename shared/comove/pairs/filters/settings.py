"""What a pair is, and when windows are evaluated. The config and the command take their defaults from here."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias, get_args

from comove.base.arguments import checked
from comove.base.arrays import Array
from comove.base.errors import InputError, require_choice, require_count, require_threshold
from comove.pairs.filters.parameters import GridParameters, StatStreamParameters
from comove.windows.settings import SIGNS, Sign, WindowSettings, as_tuple, strength_of

Method: TypeAlias = Literal["auto", "exact", "dense", "dft", "dwt", "sketch", "statstream"]
Wavelet: TypeAlias = Literal["haar", "db2"]

METHODS: tuple[Method, ...] = get_args(Method)
MAY_MISS: tuple[Method, ...] = ("sketch", "statstream")


@checked
@dataclass(frozen=True, kw_only=True)
class PairSettings(WindowSettings):
    threshold: float
    sign: Sign = "both"
    method: Method = "auto"
    recall: float = 0.999
    release: float | None = None
    support: bool = False
    wavelet: Wavelet = "haar"
    grid: GridParameters | None = None
    statstream: StatStreamParameters | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_threshold(self.threshold)
        require_choice("sign", self.sign, SIGNS)
        require_choice("method", self.method, METHODS)
        require_choice("wavelet", self.wavelet, get_args(Wavelet))
        if not 0 < self.recall < 1:
            raise InputError(f"recall must be between 0 and 1, not {self.recall!r}; method 'exact' misses nothing")
        if not 0 <= self.release_level <= self.threshold:
            raise InputError(f"release must be from 0 to the threshold, {self.threshold}, not {self.release!r}")
        if self.support and self.window < (least := 3 + (self.remove is not None)):
            raise InputError(f"support leaves a step out, so it needs a window of at least {least}: or turn it off")
        if self.max_lag and self.method == "statstream":
            raise InputError("method 'statstream' takes no max_lag; every other method does")
        for given, kind, method in (
            (self.grid, GridParameters, "sketch"),
            (self.statstream, StatStreamParameters, "statstream"),
        ):
            if given is not None and not isinstance(given, kind):
                raise InputError(f"the parameters of method '{method}' must be a {kind.__name__}, not {given!r}")
            if given is not None and self.method != method:
                raise InputError(f"these parameters are for method '{method}', but the method is '{self.method}'")

    def strength(self, correlations: Array) -> Array:
        return strength_of(correlations, SIGNS[self.sign])

    @cached_property
    def release_level(self) -> float:
        return max(0.0, round(self.threshold - 0.05, 12)) if self.release is None else self.release


def settings_for(threshold: float | None, top: int | None, against: Any, **options: Any) -> PairSettings:
    """Neither each series' `top` pairs, which need no threshold, nor one set `against` another go through a filter."""
    if threshold is None and top is None:
        raise InputError("give a threshold, or top for each series' strongest pairs")
    settings = PairSettings(threshold=1.0 if threshold is None else threshold, **options)
    if top is not None:
        require_count("top", top, 1)
        if settings.support:
            raise InputError("support applies to the pairs that reach a threshold, so it cannot go with top")
    if top is None and not as_tuple(against):
        return settings
    if settings.method not in ("auto", "exact", "dense"):
        raise InputError(
            f"{'top' if top else 'against'} compares its pairs in full, so it takes no '{settings.method}'"
        )
    return replace(settings, method="exact")

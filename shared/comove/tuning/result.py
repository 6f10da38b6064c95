"""What tuning found, and how it is written down."""

import json
import textwrap
from dataclasses import asdict, dataclass
from typing import Any

from comove.pairs.filters.settings import PairSettings
from comove.tuning.bootstrap import RESAMPLES, Estimate


@dataclass(frozen=True)
class Measured:
    """Counts from running the filter, and an exact scan beside it, on all the pairs of the sampled windows."""

    windows: int
    series: int
    true: int
    found: int
    candidates: int

    @property
    def recall(self) -> float | None:
        return self.found / self.true if self.true else None

    @property
    def precision(self) -> float | None:
        return self.found / self.candidates if self.candidates else None


@dataclass(frozen=True)
class Tuning:
    """`recall` and `precision` are the bootstrap's, and `passed` says whether both cleared their targets.

    Of the `sampled` pairs, recall was judged on `planted` that were made for the purpose. `cost` is the counted work
    of one evaluation of all the series, in seconds on one core.
    """

    settings: PairSettings
    passed: bool
    recall: Estimate
    precision: Estimate
    measured: Measured
    cost: float
    sampled: int
    planted: int
    tried: int

    @property
    def options(self) -> dict[str, Any]:
        """Keyword arguments for `PairMonitor` or `find_pairs`."""
        keys = ("window", "every", "threshold", "transform", "sign", "max_gap", "method", "grid", "statstream")
        return {key: value for key in keys if (value := getattr(self.settings, key)) is not None}

    def section(self, name: str = "tuned") -> str:
        """TOML: a `[[correlation]]` section for the sign grid, and a table of its parameters for StatStream."""
        options = self.options
        parameters = asdict(options.pop("grid", None) or options.pop("statstream"))
        flags = " ".join(f"--{key.replace('_', '-')} {value}" for key, value in (options | parameters).items())
        comments = [line for text in self._findings() for line in textwrap.wrap(text, 110)]
        comments += ["On a file:", f"  comove pairs FILE {flags}"]
        if self.settings.grid:
            grid = f"grid = {{ {', '.join(_assignments(parameters))} }}"
            body = ["[[correlation]]", *_assignments({"name": name} | options), grid]
        else:
            keywords = ", ".join(_assignments(options, "="))
            comments += [
                "In Python, with this table as `table`. StatStream does not run in a pipeline.",
                f"  comove.find_pairs(data, {keywords}, statstream=comove.StatStreamParameters(**table))",
            ]
            body = ["[statstream]", *_assignments(parameters)]
        return "\n".join([f"# {line}" for line in comments] + body)

    def _findings(self) -> list[str]:
        measured = self.measured
        recall = "unknown" if measured.recall is None else f"{measured.recall:.4f}"
        precision = "unknown" if measured.precision is None else f"{measured.precision:.4f}"
        findings = [
            f"Measured on {measured.windows} of the windows, with {measured.series:,} series in each:",
            f"  recall {recall} ({measured.found:,} of {measured.true:,} pairs),"
            f" precision {precision} ({measured.candidates:,} candidates).",
            f"Over {RESAMPLES} resamples of {self.sampled:,} pairs: recall {_spread(self.recall)},"
            f" precision {_spread(self.precision)}.",
            f"Counted cost: {self.cost * 1000:,.1f} ms an evaluation on one core. {self.tried} settings were tried.",
        ]
        if self.planted:
            findings.append(f"With so few true pairs, recall was judged with {self.planted:,} made at the threshold.")
        if not self.passed:
            findings.append("Nothing met both targets. These meet the recall, with the best precision that was found.")
        return findings


def _spread(estimate: Estimate) -> str:
    return f"{estimate.mean:.4f} +- {estimate.deviation:.4f}"


def _assignments(values: dict[str, Any], equals: str = " = ") -> list[str]:
    return [f"{key}{equals}{json.dumps(value, default=lambda number: number.item())}" for key, value in values.items()]

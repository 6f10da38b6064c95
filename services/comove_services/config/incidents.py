"""The sections of a config that say how streams are grouped into incidents, and who is told of them."""

import os
import re
from functools import cached_property
from urllib.parse import quote, urlsplit

from comove.base.errors import InputError
from comove.base.units import SECOND
from comove.tables.steps import parse_duration
from comove_services.config.sections import Section

Labels = tuple[tuple[str, str], ...]

_ESCAPED = re.compile(r"\\(.)")
_IN_BRACES = re.compile(r'[{,]\s*([^{},=\s]+)=(?:"((?:\\.|[^"\\])*)"|((?:\\.|[^,\\])*?)(?=,|}[^,}]*$))')
_OUTSIDE = re.compile(r"([\w-]+)=((?:\\.|[^,;\\])*?)(?=[,;]|[./| ][\w-]+=|$)")
_LISTED_AFTER_NAME = re.compile(r"[^=]*[,;][\w-]+=")
_FIELD = re.compile(r"(?<=.)[./| ][^\W\d][^./| ]*$")


def labels_in(name: str) -> dict[str, str]:
    """The `key=value` parts of a stream's name.

    >>> labels_in('up{job="api",host.name=10.0.0.1}'), labels_in("cpu,host=a.example.com")
    ({'job': 'api', 'host.name': '10.0.0.1'}, {'host': 'a.example.com'})
    >>> labels_in("cpu.cpu=cpu0,host=web1.usage_idle")
    {'cpu': 'cpu0', 'host': 'web1'}
    """
    if "{" in name:
        found = [(key, quoted or plain) for key, quoted, plain in _IN_BRACES.findall(name)]
    elif (found := _OUTSIDE.findall(name)) and name.endswith(found[-1][1]) and not _LISTED_AFTER_NAME.match(name):
        found[-1] = found[-1][0], _FIELD.sub("", found[-1][1])
    return {key: _ESCAPED.sub(r"\1", value) for key, value in found}


def _require_url(name: str, url: str) -> None:
    """The message must not show it."""
    try:
        parts = urlsplit(url)
        is_url = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_url = False
    if not is_url:
        raise InputError(f"{name} must be a URL that starts with http:// or https://")


class Incidents(Section, kw_only=True):
    by: list[str] = []
    labels: str | None = None
    dashboard: str | None = None

    def __post_init__(self) -> None:
        if self.dashboard is not None:
            _require_url("incidents.dashboard", self.dashboard)
        if self._pattern and not self.by:
            raise InputError(f"incidents.labels needs incidents.by, such as by = {list(self._pattern.groupindex)}")
        if self._pattern and (unknown := [key for key in self.by if key not in self._pattern.groupindex]):
            raise InputError(f"incidents.by has {unknown[0]!r}, which is no named group of incidents.labels")

    @cached_property
    def _pattern(self) -> re.Pattern[str] | None:
        try:
            return None if self.labels is None else re.compile(self.labels)
        except re.error as error:
            raise InputError(f"incidents.labels is not a regular expression: {error}") from None

    def group_of(self, stream: str) -> Labels:
        """Those of the labels in `by` that the stream has."""
        if not self.by:
            return ()
        if self._pattern:
            found = match.groupdict() if (match := self._pattern.search(stream)) else {}
        else:
            found = labels_in(stream)
        return tuple((key, found[key]) for key in sorted(set(self.by)) if found.get(key))

    def link_to(self, incident: str) -> str | None:
        return self.dashboard and f"{self.dashboard.rstrip('/')}/#/incident/{quote(incident, safe='')}"


class Notify(Section, kw_only=True):
    alertmanager: str | None = None
    webhook: str | None = None
    min_firing: str = "35s"

    def __post_init__(self) -> None:
        if (self.alertmanager is None) == (self.webhook is None):
            raise InputError("a [[notify]] section needs either alertmanager or webhook")
        _require_url(f"notify.{self.kind}", self.url)
        _ = self.min_firing_seconds

    def __repr__(self) -> str:
        return f"Notify({self.kind})"  # The URL is a secret.

    @property
    def kind(self) -> str:
        return "webhook" if self.alertmanager is None else "alertmanager"

    @property
    def url(self) -> str:
        return self.alertmanager or self.webhook or ""

    @cached_property
    def min_firing_seconds(self) -> float:
        return parse_duration("min_firing", self.min_firing, allow_zero=True) / SECOND


def receivers_in_environment() -> list[Notify]:
    """`COMOVE_NOTIFY_ALERTMANAGER` and `COMOVE_NOTIFY_WEBHOOK` each hold URLs, separated by white space."""
    return [
        Notify(**{kind: url})
        for kind in ("alertmanager", "webhook")
        for url in os.environ.get(f"COMOVE_NOTIFY_{kind.upper()}", "").split()
    ]

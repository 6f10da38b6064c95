"""Posting incidents. A delivery returns only when the receiver has accepted it, and they are made in order."""

import asyncio
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import aiohttp
import msgspec
import structlog
from prometheus_client import CollectorRegistry, Counter, Gauge
from yarl import URL

from comove_services.config.incidents import Notify
from comove_services.config.pipeline import Config
from comove_services.protocol.messages import Incident, Severity

_TIMEOUT = aiohttp.ClientTimeout(total=10)
_FIRST_RETRY, _LONGEST_RETRY = 0.25, 10.0
# Alertmanager forgets its alerts when it restarts, and ends one that is not renewed.
_RENEW_EVERY, _LEASE = 5.0, 86_400.0
# It takes an end for a renewal unless that is in the past by its own clock.
_CLOCK_SKEW = 30.0
_API = "/api/v2/alerts"

log = structlog.get_logger()


class Metrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        self.delivered, self.failures = (
            Counter(f"comove_{name}", text, ["receiver"], registry=registry)
            for name, text in (
                ("notifications", "Incident messages that a receiver has accepted"),
                ("notification_failures", "Requests to a receiver that failed, and will be made again"),
            )
        )
        text = "Incident messages that some receiver has yet to accept"
        self.pending = Gauge("comove_notifications_pending", text, registry=registry)


class Receiver(ABC):
    """Its URL is a secret, so logs and metrics have its `name`."""

    def __init__(self, config: Config, section: Notify, name: str, metrics: Metrics) -> None:
        self._config, self._section, self._name = config, section, name
        self._delivered, self._failures = metrics.delivered.labels(name), metrics.failures.labels(name)
        self._turn = asyncio.Lock()

    async def deliver(self, incident: Incident) -> None:
        await self._deliver(incident)
        self._delivered.inc()

    @abstractmethod
    async def _deliver(self, incident: Incident) -> None: ...

    def resume(self, incidents: Sequence[Incident]) -> None:  # noqa: B027
        """These are open, and their messages may have been delivered long ago."""

    async def keep_up(self) -> None:  # noqa: B027
        """What it has to do between deliveries."""

    async def _post(self, url: URL | str, body: Any, **headers: str) -> None:
        wait, headers = _FIRST_RETRY, headers | {"Content-Type": "application/json"}
        while True:
            try:
                async with (
                    aiohttp.ClientSession(timeout=_TIMEOUT, headers=headers, trust_env=True) as session,
                    # A redirect would turn it into a GET.
                    session.post(url, data=msgspec.json.encode(body), allow_redirects=False) as response,
                ):
                    if response.status < 300:
                        return
                    cause = f"status {response.status}"
            except (aiohttp.ClientError, OSError, ValueError) as error:
                cause = type(error).__name__  # Its text has the URL.
            self._failures.inc()
            log.warning("a receiver did not accept a notification", receiver=self._name, cause=cause, retry_in=wait)
            await asyncio.sleep(wait)
            wait = min(2 * wait, _LONGEST_RETRY)


class Webhook(Receiver):
    async def _deliver(self, incident: Incident) -> None:
        added = {"pipeline": self._config.kafka.prefix, "url": self._config.incidents.link_to(incident.incident)}
        body, headers = msgspec.to_builtins(incident) | added, {"Idempotency-Key": incident.id}
        async with self._turn:
            await self._post(self._section.url, body, **headers)


class Alertmanager(Receiver):
    """Severity is a label, so an incident that becomes critical is one alert that ends and one that begins."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        url = URL(self._section.url)
        self._url = url.with_path(url.path.rstrip("/").removesuffix(_API) + _API).with_query(url.query)
        self._firing: dict[str, Incident] = {}
        self._fired_at: dict[str, float] = {}

    def resume(self, incidents: Sequence[Incident]) -> None:
        self._firing = {each.incident: each for each in incidents}

    async def keep_up(self) -> None:
        while True:
            async with self._turn:
                if self._firing:
                    await self._post(self._url, [self._alert(each, each.severity) for each in self._firing.values()])
            await asyncio.sleep(_RENEW_EVERY)

    async def _deliver(self, incident: Incident) -> None:
        key = incident.incident
        async with self._turn:
            if incident.type != "incident.resolved":
                await self._fire(incident)
                return
        # Alertmanager tells nobody of an alert that ends within its `group_wait`.
        if key in self._fired_at:
            await asyncio.sleep(self._fired_at.pop(key) + self._section.min_firing_seconds - time.monotonic())
        async with self._turn:
            self._firing.pop(key, None)
            await self._post(self._url, [self._alert(incident, incident.severity, ended=True)])

    async def _fire(self, incident: Incident) -> None:
        key = incident.incident
        was_critical = key in self._firing and self._firing[key].severity == "critical"
        # After a restart, an earlier message may come again.
        if was_critical and incident.severity == "warning":
            return
        alerts = [self._alert(incident, incident.severity)]
        is_news = not (was_critical and key in self._fired_at)
        if is_news and (incident.type, incident.severity) == ("incident.updated", "critical"):
            alerts.append(self._alert(incident, "warning", ended=True))
        self._firing[key] = incident
        await self._post(self._url, alerts)
        self._fired_at[key] = time.monotonic()

    def _alert(self, incident: Incident, severity: Severity, ended: bool = False) -> dict[str, Any]:
        now, link = time.time(), self._config.incidents.link_to(incident.incident)
        own = {
            "alertname": "ComoveIncident",
            "pipeline": self._config.kafka.prefix,
            "incident": incident.incident,
            "severity": severity,
        }
        names = {key: re.sub(r"[^A-Za-z0-9_]|^(?=[0-9])", "_", key) for key in incident.labels}
        labels = {f"exported_{name}" if name in own else name: incident.labels[key] for key, name in names.items()}
        lists: dict[str, Sequence[str]] = {
            "streams": incident.streams,
            "causes": incident.causes,
            "monitors": incident.monitors,
        }
        return {
            "labels": labels | own,
            "annotations": {"summary": incident.summary} | {key: "\n".join(items) for key, items in lists.items()},
            "startsAt": datetime.fromtimestamp(max(0, min(incident.started / 1000, now - _CLOCK_SKEW)), UTC),
            "endsAt": datetime.fromtimestamp(now - _CLOCK_SKEW if ended else now + _LEASE, UTC),
        } | ({"generatorURL": link} if link else {})


def receivers_for(config: Config, metrics: Metrics) -> list[Receiver]:
    kinds = {"alertmanager": Alertmanager, "webhook": Webhook}
    return [
        kinds[section.kind](config, section, f"{section.kind}-{number}", metrics)
        for number, section in enumerate(config.receivers, 1)
    ]

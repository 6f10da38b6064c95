"""Looking at a pipeline from outside: how far it has come, and whether it is well."""

import time
from collections import Counter
from collections.abc import Iterator

from comove.base.errors import InputError
from comove.base.wording import counted, utc_text
from comove_services.admin.explain import Checkpoints, explain
from comove_services.protocol.headers import Checkpoint
from comove_services.protocol.messages import BACKFILL, STATE
from comove_services.protocol.stage import Service, oldest_offsets
from comove_services.runners.kafka.cluster import KafkaCluster
from comove_services.runners.kafka.stored import current_checkpoints
from comove_services.runners.kafka.stored_config import check_stored_config, has_state_topic
from comove_services.runners.kafka.tick_topics import Resumption, require_tick_topics, resumption, topics_read
from comove_services.runners.kafka.topics import check_topics
from comove_services.stages.catalog import DECODER, NORMALIZER, NOTIFIER, services_for

# Starts each line that gives a reason to act. They come last.
UNWELL = "UNWELL: "

_STUCK_AFTER, _LOSS_IS_NEWS_FOR = 300.0, 900.0


def status_lines(cluster: KafkaCluster) -> Iterator[str]:
    config, reasons = cluster.config, []
    try:
        require_tick_topics(cluster, config.tick_formats)
    except InputError as error:
        reasons.append(str(error))
    if has_state_topic(cluster):
        yield from _report(cluster, reasons)
    else:
        reasons.append(f"No service has run with the prefix {config.kafka.prefix!r}. Start them with `comove up`")
    yield from (f"{UNWELL}{reason}." for reason in reasons)


def _report(cluster: KafkaCluster, reasons: list[str]) -> Iterator[str]:
    """Yields the facts, and adds to `reasons`."""
    config, services = cluster.config, services_for(cluster.config)
    checkpoints = {service.name: current_checkpoints(cluster, service) for service in services}
    saved = next(iter(checkpoints[NORMALIZER.name]), Checkpoint([], -1))
    topic_ids = {name: topic.id for name, topic in cluster.describe([*config.tick_formats, STATE]).items()}
    decoders = current_checkpoints(cluster, DECODER)
    resumed = resumption(cluster, decoders, topic_ids)
    replicas = {service.name: cluster.replicas(service.name) for service in services}
    for service in services:
        ahead = _unread(cluster, saved, resumed) if service is NORMALIZER else _behind(cluster, service, checkpoints)
        yield f"{_running(service.name, replicas)}; {ahead}."
    if config.receivers:
        replicas[NOTIFIER] = cluster.replicas(NOTIFIER)
        yield f"{_running(NOTIFIER, replicas)}."
    yield from explain(config, checkpoints)
    for topic, count in sum((Counter(each.runner.expired) for each in decoders), Counter[str]()).items():
        yield f"In all, {counted(count, 'message')} of {topic} expired unread."
    for topic, at in dict(sorted(pair for each in decoders for pair in each.runner.recreated.items())).items():
        yield f"{topic} was found recreated at {utc_text(at)}, and read from its start. What was unread in it is gone."
    reasons += _service_reasons(replicas, checkpoints | {NORMALIZER.name: checkpoints[NORMALIZER.name] + decoders})
    reasons += _feed_reasons(cluster, saved, resumed, max((each.runner.expired_at for each in decoders), default=0))
    if replicas[NORMALIZER.name] and (theirs := topics_read(saved)) and theirs != set(config.tick_formats):
        reasons.append(f"the normalizer has another config, and reads {', '.join(sorted(map(config.topic, theirs)))}")
    try:
        if check_stored_config(cluster):
            yield from (f"Note: {doubt}." for doubt in check_topics(cluster))
    except InputError as error:
        reasons.append(str(error))


def _running(name: str, replicas: dict[str, int]) -> str:
    return f"{name}: {replicas[name]} running" if replicas[name] else f"{name}: NOT RUNNING (comove serve {name})"


def _unread(cluster: KafkaCluster, saved: Checkpoint, resumed: Resumption) -> str:
    ends = cluster.ends([*cluster.tick_sources(), *cluster.sources(BACKFILL)])
    if not any(ends.values()):
        return f"topic {', '.join(map(cluster.config.topic, cluster.config.tick_formats))} is empty"
    taken = oldest_offsets([saved]) | dict.fromkeys(resumed.recreated, 0)
    unread = (ends[source] - max(start, taken.get(source, 0)) for source, start in cluster.starts(ends).items())
    return f"{counted(sum(max(0, count) for count in unread), 'message')} to read"


def _behind(cluster: KafkaCluster, service: Service, checkpoints: Checkpoints) -> str:
    steps = [saved.step for saved in checkpoints[service.name]]
    if len(steps) < len(service.active_partitions(cluster.config)) or min(steps) < 0:
        return "nothing evaluated yet"
    closed = max((saved.step for saved in checkpoints[NORMALIZER.name]), default=-1)
    return f"{counted(max(0, closed - min(steps)), 'step')} closed since its latest result"


def _service_reasons(replicas: dict[str, int], checkpoints: Checkpoints) -> Iterator[str]:
    if stopped := [name for name, count in replicas.items() if not count]:
        yield f"{', '.join(stopped)} {'is' if len(stopped) == 1 else 'are'} not running"
    for name, count in replicas.items():
        since = min((saved.runner.progress_at for saved in checkpoints.get(name, ())), default=0)
        if count and 0 < since < time.time() - _STUCK_AFTER:
            yield f"{name} is stuck: it has made no progress since {utc_text(since)}. Its log may say why"


def _feed_reasons(cluster: KafkaCluster, saved: Checkpoint, resumed: Resumption, expired_at: float) -> Iterator[str]:
    figures = next((report.figures for report in saved.reports if not report.monitor), {})
    if figures.get("silent_seconds"):
        yield f"the feed is silent: no tick has come since {utc_text(figures['last_tick_seconds'])}"
    if late := round(figures.get("ticks_late_recent", 0)):
        yield f"{counted(late, 'tick')} came too late to count in the last few minutes"
    longer = "Give the tick topics a longer retention"
    if resumed.expired:
        topics = ", ".join(sorted({cluster.config.topic(source.topic) for source in resumed.expired}))
        yield f"{counted(sum(resumed.expired.values()), 'message')} of {topics} expired unread. {longer}"
    elif time.time() < expired_at + _LOSS_IS_NEWS_FOR:
        yield f"at {utc_text(expired_at)}, messages were found to have expired unread. {longer}"
    if saved.runner.trim_refusal:
        yield f"the internal topics grow without limit: {saved.runner.trim_refusal}"

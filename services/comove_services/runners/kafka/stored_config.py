"""Which changes to a config the stored state allows.

Monitors only come and retire, and a name is never used again. So replicas with older and newer configs cannot undo
each other's work, and a second pipeline that shares a prefix by mistake is refused.
"""

from typing import Any

from confluent_kafka import KafkaError, KafkaException

from comove.base.errors import InputError
from comove.tables.steps import format_duration
from comove_services.config.monitors import Correlation
from comove_services.config.pipeline import Config
from comove_services.protocol import messages
from comove_services.protocol.blocks import Block
from comove_services.protocol.headers import StoredConfig
from comove_services.runners.kafka.cluster import TIMEOUT, KafkaCluster, send
from comove_services.runners.kafka.stored import read_state, state_outputs

# Each service has a partition of `state` below this one, and there is room for more.
CONFIG_PARTITION = 15
STATEFUL = (messages.STATE, messages.PAIRS, *messages.TRIMMED)
# No stored state depends on these.
_FREE_TO_CHANGE = {"threshold", "release", "support", "method", "recall", "grid", "wavelet", "margin", "sensitivity"}
_AFRESH = "or start afresh under another kafka.prefix"


def stored_settings(config: Config) -> StoredConfig:
    monitors: dict[str, dict[str, Any] | None] = {}
    for monitor in config.monitors:
        options = monitor.options() | {"streams": monitor.streams, "max_gap": monitor.gap}
        # As a list, since the order counts.
        table = [list(rule) for rule in monitor.transforms.items()]
        options["transform"] = table if len(table) > 1 else monitor.longest_transform
        if isinstance(monitor, Correlation):
            options["spread.timeout"] = monitor.spread and monitor.spread_settings.timeout
        label = f"{type(monitor).__name__.lower()} '{monitor.name}'"
        monitors[label] = {key: value for key, value in options.items() if key not in _FREE_TO_CHANGE}
    return StoredConfig({"step": format_duration(config.step_ns), "aggregate": config.aggregate}, monitors)


def reconciled(stored: StoredConfig, config: Config) -> StoredConfig:
    """`stored`, with the monitors that `config` adds or retires. Any other conflict is an error."""
    wanted = stored_settings(config)
    _require_same(stored.settings, wanted.settings, "", _AFRESH)
    for label, was in stored.monitors.items():
        name, now = label.split("'")[1], wanted.monitors.setdefault(label, None)
        if was and now:
            _require_same(was, now, f" of {label}", f'or give the monitor a new name and set retired = ["{name}"]')
        elif now:
            raise InputError(f"{label} has been retired: give it a new name")
        elif was and name not in config.retired:
            raise InputError(
                f"{label} is in the stored state, but not in the config: put it back, "
                f'set retired = ["{name}"], {_AFRESH}'
            )
    return wanted


def _require_same(was: dict[str, Any], now: dict[str, Any], owner: str, remedy: str) -> None:
    for key, value in was.items():
        if now[key] != value:
            raise InputError(
                f"{key}{owner} is {now[key]} in the config, but {value} in the stored state: change it back, {remedy}"
            )


def has_state_topic(cluster: KafkaCluster) -> bool:
    return len(cluster.sources(messages.STATE)) > CONFIG_PARTITION


def check_stored_config(cluster: KafkaCluster) -> bool:
    """Whether a config is stored. If this one does not fit it, an error says why. Nothing is written."""
    return stored_and_wanted(cluster)[0] is not None


def stored_and_wanted(cluster: KafkaCluster) -> tuple[StoredConfig | None, StoredConfig]:
    config = cluster.config
    # Asked first, since another service that is starting stores the config before anything else.
    others = [source for topic in STATEFUL if topic != messages.STATE for source in cluster.sources(topic)]
    has_run = any(cluster.ends(others).values())
    stored = _read(cluster)
    if stored is None and has_run:
        raise InputError(f"topic {config.topic(messages.STATE)} has lost the pipeline's state: restore it, {_AFRESH}")
    topic_ids = {name: topic.id for name, topic in cluster.describe(STATEFUL).items()}
    if stored:
        _require_same_topics(config, stored.topic_ids, topic_ids)
    wanted = reconciled(stored, config) if stored else stored_settings(config)
    wanted.topic_ids = topic_ids
    return stored, wanted


def _require_same_topics(config: Config, was: dict[str, str], now: dict[str, str]) -> None:
    # If `state` itself is new, the whole pipeline has been copied to another cluster.
    is_copy = was.get(messages.STATE) != now.get(messages.STATE)
    for name, topic_id in was.items():
        if name not in now or (topic_id != now[name] and not is_copy):
            raise InputError(
                f"topic {config.topic(name)} has been deleted, and without what it held, alerts would be repeated or "
                f"missed: stop the services and delete {', '.join(map(config.topic, STATEFUL))}, {_AFRESH}"
            )


def store_config(cluster: KafkaCluster) -> None:
    """Store what is new in the config, or raise an error that says why it does not fit."""
    stored, wanted = stored_and_wanted(cluster)
    if wanted != stored:
        producer = cluster.producer()
        for output in state_outputs(CONFIG_PARTITION, {0: Block(wanted)}):
            send(producer, cluster.config.topic(output.topic), output.value, output.key, output.partition)
        producer.flush(TIMEOUT)
        if _read(cluster) != wanted:
            raise KafkaException(KafkaError(KafkaError._FAIL, "the config could not be stored"))


def _read(cluster: KafkaCluster) -> StoredConfig | None:
    return next((block.header for block in read_state(cluster, CONFIG_PARTITION, StoredConfig).values()), None)

"""The steps that a running pipeline has kept, in place of a file."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

from comove.base.errors import InputError
from comove.tables.hours import require_zone
from comove.tables.lengths import Length, StepSize, with_steps
from comove.tables.periods import epoch_milliseconds
from comove.tables.sheets.layout import Layout
from comove.tables.table import Table
from comove_cli.common.connection import connected
from comove_services.admin.history import History
from comove_services.protocol.messages import STEPS
from comove_services.runners.kafka.step_log import KafkaStepLog


def stored_table(config_path: str, layout: Layout, baseline: Callable[[int], Length]) -> Table:
    """From `--from` to `--to`. `baseline` says how much earlier to start, given the number of those steps."""
    with connected(config_path) as cluster, closing(KafkaStepLog(cluster)) as log:
        config = cluster.config
        if not cluster.sources(STEPS):
            raise InputError(f"no service has run with the prefix {config.kafka.prefix!r}")
        require_zone(zone := layout.zone or config.zone or "UTC")
        first = epoch_milliseconds("--from", layout.start, zone) if layout.start else None
        last = epoch_milliseconds("--to", layout.end, zone, last=True) if layout.end else None
        steps = (history := History(config, log)).period(first, last)
        lead = with_steps({"baseline": baseline(len(steps))}, lambda: StepSize(config.step_ns))["baseline"]
        table = history.table(history.widened(steps, max(0, lead)), layout.selects)
    if not len(table.names):
        raise InputError(f"no stream matches --select {' '.join(layout.select)}")
    return replace(table, zone=zone)

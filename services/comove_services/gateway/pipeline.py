"""What the gateway reads on demand, whether from Kafka or from a pipeline in its own process."""

from collections.abc import Iterable
from typing import Any, Literal, Protocol, TypeAlias

from comove_services.admin.history import StepLog
from comove_services.config.pipeline import Config
from comove_services.protocol.headers import Checkpoint

State: TypeAlias = Literal["live", "catching-up", "no-broker"]


class Pipeline(Protocol):
    """Its methods may block."""

    config: Config

    @property
    def state(self) -> State: ...

    @property
    def steps(self) -> StepLog: ...

    def progress(self) -> list[str]: ...

    def normalizer(self) -> Checkpoint: ...

    def messages_with(self, topics: Iterable[str], text: str) -> list[Any]:
        """For an address that is older than what the view keeps."""

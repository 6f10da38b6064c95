import os
import signal
import sys
import time
from contextlib import suppress

from tests.broker import NoBroker, running_broker

signal.signal(signal.SIGTERM, signal.default_int_handler)
try:
    with suppress(KeyboardInterrupt), running_broker(int(os.environ.get("KAFKA_PORT") or 9092)) as broker:
        print(f"Kafka is ready on {broker.bootstrap}. Ctrl-C stops it and deletes its data.", flush=True)
        while broker.is_running():
            time.sleep(1)
except (NoBroker, RuntimeError) as error:
    sys.exit(str(error))

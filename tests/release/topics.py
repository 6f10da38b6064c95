"""Puts recorded topics on a broker, with every record at its recorded offset, since checkpoints hold offsets.

A topic has its `config` and `partitions`. A partition has the `start` and `end` of its log, and `records` of offset,
key and value, in Latin-1. An offset with no record held a transaction's commit marker.
"""

from itertools import zip_longest

from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec


def load_topics(bootstrap, topics):
    client = {"bootstrap.servers": bootstrap, "retry.backoff.ms": 20}
    admin = AdminClient(client)
    new = [NewTopic(name, len(topic["partitions"]), config=topic["config"]) for name, topic in topics.items()]
    for creation in admin.create_topics(new).values():
        creation.result()
    logs = {(name, number): log for name, topic in topics.items() for number, log in enumerate(topic["partitions"])}
    runs = [_between_markers(*place, log) for place, log in logs.items()]

    transactional = Producer(client | {"transactional.id": "load-topics"})
    transactional.init_transactions(60)
    for transaction in zip_longest(*(each[:-1] for each in runs), fillvalue=()):
        transactional.begin_transaction()
        _send(transactional, transaction)
        transactional.commit_transaction(60)
    # It returns once the last markers are written, which a commit does not wait for.
    Producer(client | {"transactional.id": "load-topics"}).init_transactions(60)
    _send(Producer(client | {"enable.idempotence": True}), [each[-1] for each in runs])

    starts = [TopicPartition(*place, log["start"]) for place, log in logs.items() if log["start"]]
    for deletion in admin.delete_records(starts).values():
        deletion.result()
    for bound, spec in (("start", OffsetSpec.earliest()), ("end", OffsetSpec.latest())):
        for place, answer in admin.list_offsets({TopicPartition(*place): spec for place in logs}).items():
            assert answer.result().offset == logs[place.topic, place.partition][bound]


def _between_markers(topic, partition, log):
    """The runs of records that markers divide the log into. Fillers stand in for those that were trimmed."""
    records = dict.fromkeys(range(log["start"]), (None, "filler"))
    records |= {offset: (key, value) for offset, key, value in log["records"]}
    runs = [[]]
    for offset in range(log["end"]):
        if offset in records:
            runs[-1].append((topic, partition, offset, *records[offset]))
        else:
            runs.append([])
    return runs


def _send(producer, runs):
    wanted, written = set(), set()

    def note(_, message):
        written.add((message.topic(), message.partition(), message.offset()))

    for run in runs:
        for topic, partition, offset, *parts in run:
            key, value = (None if part is None else part.encode("latin-1") for part in parts)
            producer.produce(topic, value, key, partition, on_delivery=note)
            wanted.add((topic, partition, offset))
    producer.flush(60)
    assert written == wanted

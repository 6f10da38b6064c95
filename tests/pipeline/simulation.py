"""The stages over in-memory logs, with replicas that are slow, crash and trade partitions at random."""

import json
from collections import defaultdict

import numpy as np

from comove.tables.steps import Ticks
from comove_services.admin.trim import needed_from
from comove_services.config.ticks import TICKS
from comove_services.protocol import headers, messages
from comove_services.protocol.blocks import Assembler, Block, to_chunks
from comove_services.protocol.open_pairs import OpenPairs
from comove_services.protocol.partitioning import shard_of, tiles
from comove_services.protocol.stage import Assignment, Source
from comove_services.runners.local import Log, Replica
from comove_services.stages.catalog import DECODER, NORMALIZER, SERVICES, services_for

START = 1_700_000_000_000


def tick(stream, second, value):
    return json.dumps({"stream": stream, "ts": START + round(1000 * second), "value": value}).encode()


def step_of(message):
    return (message["ts"] - START) // 1000


def pair_record(config, pair):
    """The partition, key and value under which a verifier stores an `OpenPair`."""
    kafka = config.kafka
    tile = tiles(kafka.shards).index(tuple(sorted(shard_of(name, kafka.shards) for name in (pair.a, pair.b))))
    return tile % kafka.partitions, messages.encode((pair.monitor, pair.a, pair.b)), messages.encode(pair)


class Worker(Replica):
    def __init__(self, stage, logs):
        super().__init__(stage, logs)
        self.outputs = []


class Simulation:
    def __init__(self, config, tick_partitions=1, seed=0):
        self.config, self.tick_partitions = config, tick_partitions
        self.random = np.random.default_rng(seed)
        self.now = START / 1000 + 1e8
        self.logs = defaultdict(Log)
        self.committed = []
        self.saved = defaultdict(dict)
        self.open_pairs = defaultdict(dict)
        self.workers = {}
        for service in (DECODER, *services_for(config)):
            self.rebalance(service)

    def rebalance(self, service, replicas=1):
        """Whatever the service had not committed is lost."""
        shares = np.array_split(self.random.permutation(list(service.active_partitions(self.config))), replicas)
        self.workers[service] = [self.worker(service, sorted(share.tolist())) for share in shares if len(share)]

    def worker(self, service, partitions):
        stored = {p: block for p, block in self.checkpoints(service).items() if p in partitions}
        pairs = self.stored_pairs(partitions) if service.keeps_pairs else None
        ticks = {Source(TICKS, p): 0 for p in range(self.tick_partitions)}
        assignment = service.starting_now(
            self.config,
            Assignment(partitions, stored, pairs, ticks),
            lambda judge: Assignment([0], self.checkpoints(judge)).checkpoint(0),
        )
        stage = service.stage(self.config, assignment)
        stage.confirm_ends(None, self.now)
        return Worker(stage, self.logs)

    def stored_pairs(self, partitions):
        pairs = OpenPairs(self.config)
        pairs.take(each[1:] for each in self.committed if each.topic == messages.PAIRS and each.partition in partitions)
        return pairs

    def reconfigure(self, config, services=None):
        """Restart these services, or all, with another config."""
        self.config = config
        for service in services or (DECODER, *SERVICES.values()):
            self.workers.pop(service, None)
            if service.active_partitions(config):
                self.rebalance(service)

    def checkpoints(self, service):
        return service.resumable(self.config, {p: self._load(chunks) for p, chunks in self.saved[service].items()})

    def backfill(self, names, values):
        rows, columns = np.nonzero(~np.isnan(values))
        ticks = Ticks.of(columns, (START + 1000 * rows) * 10**6, values[rows, columns])
        for part in np.array_split(np.arange(len(rows)), 7):
            some = ticks.select(part)
            block = Block(headers.BackfillHeader(names), {key: getattr(some, key) for key in Ticks._fields[:3]})
            self.logs[Source(messages.BACKFILL, 0)].values += to_chunks(block)

    @staticmethod
    def _load(chunks):
        assembler = Assembler(headers.Checkpoint)
        return [assembler.add(chunk, 0) for chunk in chunks][-1]

    def commit(self, service, worker):
        for output in worker.outputs:
            if output.topic in messages.TRIMMED:
                self.logs[Source(output.topic, output.partition)].values.append(output.value)
            elif output.topic == messages.PAIRS and output.value:
                self.open_pairs[output.partition][output.key] = json.loads(output.value)["ts"]
            elif output.topic == messages.PAIRS:
                del self.open_pairs[output.partition][output.key]
        self.committed += worker.outputs
        worker.outputs = []
        self.saved[service] |= {p: to_chunks(block) for p, block in worker.stage.checkpoints().items()}

    def trim(self):
        needed = needed_from(self.config, lambda service: [each.header for each in self.checkpoints(service).values()])
        for source, offset in needed.items():
            self.logs[source].trim(offset)

    def send(self, partition, *values):
        self.logs[Source(TICKS, partition)].values.extend(values)

    def send_table(self, names, values, end=True, first=0):
        for step, row in enumerate(values, first):
            for column in np.flatnonzero(~np.isnan(row)):
                value = float(np.nan_to_num(row[column]))
                self.send(int(self.random.integers(self.tick_partitions)), tick(names[column], step, value))
        for partition in range(self.tick_partitions * end):
            self.send(partition, messages.END_OF_REPLAY)

    @property
    def normalizer(self):
        return self.workers[NORMALIZER][0]

    def confirm(self, connected=True):
        for decoder in self.workers[DECODER]:
            decoder.stage.confirm_ends(None, self.now)
        logs, positions = self.logs, self.normalizer.positions | self.normalizer.stage.decoded
        ended = {source for source, at in positions.items() if at == logs[source].first + len(logs[source].values)}
        self.normalizer.stage.confirm_ends(ended if connected else None, self.now)

    def catch_up(self, batch):
        """The normalizer works through a backlog, so many messages of each partition at a time."""
        self.normalizer.read(most=5000)
        self.confirm()
        self.work(NORMALIZER)
        while sum(decoder.read(most=batch) for decoder in self.workers[DECODER]):
            self.confirm()
            self.work(DECODER)
            self.normalizer.read(most=5000)
            self.confirm()
            self.work(NORMALIZER)

    def work(self, service):
        for worker in self.workers[service]:
            worker.outputs += [output for outputs in worker.stage.work() for output in outputs]
            self.commit(service, worker)

    def settle(self):
        """Run everything until nothing is left to do."""
        # The normalizer reads no tick until it has been told that no backfill is waiting.
        rounds = 2
        while rounds:
            busy = False
            for service, workers in self.workers.items():
                for worker in workers:
                    busy |= worker.read(most=5000)
                    if service in (DECODER, NORMALIZER):
                        self.confirm()
                    for outputs in worker.stage.work():
                        worker.outputs += outputs
                        busy = True
                    self.commit(service, worker)
            rounds = 2 if busy else rounds - 1

    def wait(self, seconds, connected=True):
        for _ in range(round(seconds * 2)):
            self.now += 0.5
            self.confirm(connected)
            if connected:
                self.settle()

    def struggle(self, moves):
        """Each move gives one replica a little input and stops it somewhere in its work."""
        random, services = self.random, list(self.workers)
        for _ in range(moves):
            service = services[random.integers(len(services))]
            worker = self.workers[service][random.integers(len(self.workers[service]))]
            worker.read(most=int(random.integers(1, 600 if service is DECODER else 30)))
            if service in (DECODER, NORMALIZER):
                self.confirm()
            for outputs in worker.stage.work():
                worker.outputs += outputs
                if random.random() < 0.3:
                    self.commit(service, worker)
                if random.random() < 0.04:
                    self.rebalance(service, replicas=random.integers(1, 4))
                    break
            if random.random() < 0.1:
                self.trim()

    def public(self, *topics):
        return [json.loads(output.value) for output in self.committed if output.topic in topics and output.value]

    def stored_steps(self):
        assembler = Assembler(headers.StepsHeader)
        return filter(None, (assembler.add(chunk, 0) for chunk in self.logs[messages.STEPS, 0].values))

    def steps(self):
        """{second: {stream: value}} as the steps topic has it."""
        table, names = {}, defaultdict(dict)
        assemblers = defaultdict(lambda: Assembler(headers.StepsHeader))
        for output in self.committed:
            if output.topic == messages.STEPS and (block := assemblers[output.partition].add(output.value, 0)):
                registry = names[output.partition]
                registry |= dict(enumerate(block.header.names or ())) | block.header.joined
                for time, row in zip(block.arrays["times"].tolist(), block.arrays["values"], strict=True):
                    found = {registry[slot]: float(row[slot]) for slot in np.flatnonzero(~np.isnan(row))}
                    table.setdefault((time - START) / 1000, {}).update(found)
        return table

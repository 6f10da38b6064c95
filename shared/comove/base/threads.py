"""One thread pool for kernels and for BLAS tiles.

numba's own pool would fight BLAS's spinning threads for the cores, and triples compile time.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from itertools import islice
from typing import Any, TypeVar

import numba
from threadpoolctl import ThreadpoolController

from comove.base.errors import require_count

Task = TypeVar("Task")
Result = TypeVar("Result")

# Waking a thread costs about as much as this many simple operations.
_WORTH_A_THREAD = 300_000

_count: int = numba.config.NUMBA_NUM_THREADS
_blas_lock = threading.Lock()
_blas_users = 0
_blas_threads: list[tuple[Any, int]] = []


def set_threads(count: int) -> None:
    """Use `count` threads from now on. The default is `NUMBA_NUM_THREADS`, or else every core."""
    global _count
    require_count("threads", count, 1)
    _count = count


def thread_count() -> int:
    return _count


@cache
def _pool(workers: int, process: int) -> ThreadPoolExecutor:
    # Keyed by process, because a forked child inherits the pool but not its threads.
    return ThreadPoolExecutor(workers, thread_name_prefix="comove")


@cache
def _blas_libraries() -> Any:
    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on the calling thread. Its setting is global, so the last caller out restores it.

    threadpoolctl's own `limit` takes longer than a small window's whole product.
    """
    global _blas_users, _blas_threads
    with _blas_lock:
        if _blas_users == 0:
            _blas_threads = [(library, library.get_num_threads()) for library in _blas_libraries()]
            for library, _ in _blas_threads:
                library.set_num_threads(1)
        _blas_users += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_users -= 1
            if _blas_users == 0:
                for library, count in _blas_threads:
                    library.set_num_threads(count)


def run_tasks(function: Callable[[Task], Result], tasks: Sequence[Task], work: float) -> list[Result]:
    """`function` of each task, in order. `work` is a rough count of simple operations in all of them.

    `function` must not call this again.
    """
    helpers = min(_count, len(tasks), int(work // _WORTH_A_THREAD)) - 1
    if helpers <= 0:
        return [function(task) for task in tasks]
    results: dict[int, Result] = {}
    waiting = iter(range(len(tasks)))

    def drain() -> None:
        for index in waiting:
            results[index] = function(tasks[index])

    futures = [_pool(_count - 1, os.getpid()).submit(drain) for _ in range(helpers)]
    try:
        drain()
    finally:
        list(waiting)  # After an error or Ctrl-C, leave the helpers nothing more to start.
        wait(futures)
    for future in futures:
        future.result()
    return [results[index] for index in range(len(tasks))]


def run_ranges(function: Callable[[int, int], Result], count: int, work: float) -> list[Result]:
    """`function(start, stop)` over consecutive ranges that cover `range(count)`. Always at least one."""
    if work < 2 * _WORTH_A_THREAD or _count == 1 or count <= 1:
        return [function(0, count)]
    parts = min(4 * _count, count, int(work // _WORTH_A_THREAD))
    return run_tasks(lambda part: function(count * part // parts, count * (part + 1) // parts), range(parts), work)


def read_ahead(items: Iterator[Result]) -> Iterator[Result]:
    """Each item is made on another thread while the last is used. No thread starts unless there are two."""
    yield from islice(items, 1)
    item = next(items, None)
    with ThreadPoolExecutor(1) as pool:
        while item is not None:
            coming = pool.submit(next, items, None)
            yield item
            item = coming.result()

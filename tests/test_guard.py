"""After Ctrl-C, or from two threads, a monitor gives right results or an error."""

import contextlib
import copy
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count

import numpy as np
import pytest

import comove
from comove.discords import DiscordWatch
from tests.samples import grouped

VALUES = grouped(np.random.default_rng(0), 120, 6, groups=2)
MONITORS = {
    "pairs": lambda: comove.PairMonitor(6, 20, 10, threshold=0.6, method="sketch"),
    "small set": lambda: comove.PairMonitor(6, 20, 10, threshold=0.6),
    "entropy": lambda: comove.EntropyMonitor(6, 20, 10, threshold=0.6),
    "outliers": lambda: comove.OutlierMonitor(6, 20, 10, top=2),
    "discord": lambda: comove.DiscordMonitor(5, 20),
    "discord watch": lambda: DiscordWatch(6, 4, 20, margin=0.0),
}
every_monitor = pytest.mark.parametrize("kind", MONITORS)


def update(monitor, start, stop):
    return repr(monitor.update(VALUES[start:stop, 0 if isinstance(monitor, comove.DiscordMonitor) else slice(None)]))


def fed(kind, *blocks):
    monitor = MONITORS[kind]()
    return monitor, [update(monitor, *block) for block in blocks]


def at_call(number, action, function):
    """Run `function`, and `action` as it makes its `number`th call of a Python function. Say whether it got there."""
    calls = count(1)
    sys.setprofile(lambda _, event, __: action() if event == "call" and next(calls) == number else None)
    try:
        function()
    finally:
        sys.setprofile(None)
    return next(calls) > number


def interrupt():
    raise KeyboardInterrupt


@every_monitor
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_after_ctrl_c_at_any_point(kind):
    none_taken, all_taken = fed(kind, (0, 40), (60, 120))[1][-1], fed(kind, (0, 40), (40, 60), (60, 120))[1][-1]
    refusals = 0
    for number in np.unique(np.geomspace(1, 400, 30).astype(int)):
        monitor, _ = fed(kind, (0, 40))
        with contextlib.suppress(KeyboardInterrupt):
            at_call(number, interrupt, partial(update, monitor, 40, 60))
        try:
            assert update(monitor, 60, 120) in (none_taken, all_taken)
        except RuntimeError as error:
            assert "stopped halfway by KeyboardInterrupt" in str(error)
            refusals += 1
    assert refusals > 2


def test_ctrl_c_as_a_kernel_returns_is_a_keyboard_interrupt():
    monitor, _ = fed("pairs", (0, 40))
    sys.setprofile(lambda frame, *_: frame.f_code.co_name == "_numba_unpickle" and interrupt())
    try:
        with pytest.raises(KeyboardInterrupt):
            update(monitor, 40, 60)
    finally:
        sys.setprofile(None)


@every_monitor
def test_a_second_thread_is_refused_and_harms_nothing(kind):
    (monitor, _), errors = fed(kind, (0, 40)), []

    def intrude():
        with ThreadPoolExecutor() as pool:
            errors.append(pool.submit(update, monitor, 0, 10).exception())

    assert at_call(6, intrude, partial(update, monitor, 40, 60))
    assert "one thread at a time" in str(errors[0])
    assert update(monitor, 60, 120) == fed(kind, (0, 40), (40, 60), (60, 120))[1][-1]


@every_monitor
def test_a_refused_call_or_a_copy_changes_nothing(kind):
    monitor, _ = fed(kind, (0, 40))
    with pytest.raises(comove.InputError):
        monitor.update(np.ones((3, 5)))
    with pytest.raises(TypeError):
        monitor.update(VALUES, no_such_option=1)
    for each in (copy.deepcopy(monitor), pickle.loads(pickle.dumps(monitor)), monitor):
        assert update(each, 40, 120) == fed(kind, (0, 40), (40, 120))[1][-1]


@pytest.mark.parametrize("kind", ["pairs", "small set", "entropy", "outliers"])
def test_a_stream_can_be_left_but_not_resumed_after_other_steps(kind):
    monitor, _ = fed(kind)
    stream = monitor.stream(VALUES)
    assert next(stream).step == 19
    if isinstance(monitor, comove.PairMonitor):
        monitor.search(like=0)
    assert next(stream).step == 29
    results = [update(monitor, 30, 60)]
    with pytest.raises(comove.InputError, match="has taken other steps"):
        next(stream)
    assert [*results, update(monitor, 60, 120)] == fed(kind, (0, 30), (30, 60), (60, 120))[1][1:]

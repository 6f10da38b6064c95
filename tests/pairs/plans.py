"""Plans that the planner would not make for data as small as a test's."""

from comove.pairs import planner
from comove.pairs.estimates import Estimate
from comove.pairs.filters.proposal import Cycle
from comove.windows.core import reach


def plan_at_random(monkeypatch, random, methods, cored=0.9):
    """Each review picks one of `methods`, which a share `cored` of the time runs on a core of any shape."""

    def estimate(self, *_):
        settings, method = self._settings, str(random.choice(methods))
        if random.random() > cored or method == "dense" or (method == "sketch" and method not in self._cored):
            return [Estimate(method if method in self._methods else "exact", 1, sums=bool(random.integers(2)))]
        length = int(random.integers(max(2, settings.window // 3), settings.window + 1))
        share = random.uniform(0.02, 0.9) * reach(settings, settings.threshold) ** 2
        block, pieces = 1 if method == "exact" else 2 ** int(random.integers(3)), random.integers(1, 4, 3).tolist()
        cycle = Cycle(0, length, share, block, tuple(pieces), int(random.choice([0, 1, 4])))
        return [Estimate(method, 1, cycle=cycle, renewal=random.choice([1, 1e12]))]

    monkeypatch.setattr(planner.Planner, "_estimate", estimate)
    monkeypatch.setattr(planner, "_LONGEST_WAIT", 1)

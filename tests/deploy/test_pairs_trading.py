import runpy

from tests.deploy.programs import ROOT


def test_the_pairs_trading_walk_keeps_the_tethered_pairs_alone():
    walk = runpy.run_path(str(ROOT / "examples/pairs_trading.py"))
    assert len(walk["by_return"]) == 6 < len(walk["by_price"])
    outcomes = walk["outcomes"]
    assert sorted([*outcomes["a"], *outcomes["b"]]) == [f"tethered.{pair}{leg}" for pair in range(3) for leg in "ab"]
    assert outcomes["log_return"].min() > 0

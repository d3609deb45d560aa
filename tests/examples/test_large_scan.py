import runpy
import sys

from tests.support import ROOT


def test_it_labels_the_part_of_a_scan_that_it_has_not_seen(monkeypatch):
    arguments = ["--points", "40000", "--batch-size", "64"]
    monkeypatch.setattr(sys, "argv", ["large_scan", *arguments])
    results = runpy.run_path(str(ROOT / "examples" / "large_scan.py"), None, "__main__")
    # The points have no features, so without the convolutions it would reach a third.
    assert len(results["predicted"]) == 40_000 and results["accuracy"] > 0.85

import subprocess
import sys
from pathlib import Path

import pytest

from bench.ranking.scoring import wilson
from tests.support.http import reply
from tests.support.replays import gets, orders


@pytest.mark.long
def test_strategies_are_compared_on_one_s_own_past_runs(replay, upstream, tmp_path):
    candidate = upstream(lambda seen: reply({"ok": "refund" not in seen.target}))
    replay(orders(300) + gets("/refunds/1"), candidate, "--exhaustive", "--dir", tmp_path / "run")
    (tmp_path / "run/change.diff").write_text("--- a/refunds.py\n+++ b/refunds.py\n@@ -1 +1 @@\n-a = 1\n+a = 2\n")
    command = [sys.executable, "-m", "bench.ranking", "runs", tmp_path / "capture", tmp_path / "run"]
    printed = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=True).stdout
    first = {cells[1]: cells[2] for line in printed.splitlines() if len(cells := line.split("|")) > 2}
    assert (first[" diff "].split()[0], first[" random "].split()[0]) == ("100.0", "0.0")


def test_the_interval_of_24_in_25():
    assert wilson(24, 25) == pytest.approx((0.805, 0.993), abs=0.001)

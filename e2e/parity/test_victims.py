"""A short run of the comparison of victims."""

from collections import Counter

import pytest

from e2e.parity.stage import open_stage
from e2e.parity.victims import victim_differences


@pytest.mark.berth_only
@pytest.mark.kubernetes("1.34")
def test_victims_agree(binaries):
    coverage = Counter()
    with open_stage() as stage:
        assert not "\n".join(map(str, victim_differences(stage, range(3), coverage)))
    assert all(coverage[f"preemption: {each}"] for each in ("one victim", "several victims", "no node will do"))

import pytest

from e2e.builders import priority_class
from e2e.preemption.story import PRIORITIES, Story


@pytest.fixture(scope="session")
def priority_classes(control_plane):
    for value in PRIORITIES:
        control_plane.api.ensure(priority_class(f"priority-{value}", value))


@pytest.fixture
def cluster(cluster, priority_classes):
    with Story(cluster.api, cluster.simulator) as story:
        yield story

import logging
from contextlib import closing

import pytest
import structlog

from tests.harness import Cluster

structlog.configure(
    processors=[structlog.processors.format_exc_info, structlog.processors.KeyValueRenderer()],
    wrapper_class=structlog.make_filtering_bound_logger(logging.WARNING),
)


@pytest.fixture
def cluster():
    with closing(Cluster()) as cluster:
        yield cluster

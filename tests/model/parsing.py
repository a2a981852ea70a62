from e2e.builders import pod
from scheduler.model.pod import parse_pod


def parsed(*, metadata=None, status=None, **arguments):
    raw = pod("web", **arguments)
    return parse_pod(raw | {"metadata": raw["metadata"] | {"uid": "1"} | (metadata or {}), "status": status})

"""The chart's PodGroup CRD, on a control plane."""

from e2e.api import ApiError
from e2e.install.chart import render
from e2e.waiting import wait_until

NAME = "podgroups.scheduling.x-k8s.io"


def _is_served(api):
    try:
        api.list("PodGroup")
    except ApiError as error:
        if error.status not in (404, 429):
            raise
        return False
    return True


def define_pod_groups(api):
    if not _is_served(api):
        api.ensure(render({"podGroupCRD": {"enabled": True}})[f"CustomResourceDefinition/{NAME}"])
        wait_until(lambda: _is_served(api), what="PodGroups to be served")


def undefine_pod_groups(api):
    api.delete("CustomResourceDefinition", NAME)
    wait_until(lambda: api.get("CustomResourceDefinition", NAME) is None, what="the PodGroup CRD to go", timeout=30)

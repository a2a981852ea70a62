import pytest

from e2e.volumes import builders as v
from e2e.waiting import wait_until


class Storage:
    """Volumes and classes have no namespace and are slow to go, so they carry the test's namespace in their names."""

    def __init__(self, cluster):
        self._cluster = cluster

    def name(self, short_name):
        return f"{self._cluster.namespace}-{short_name}"

    def add_class(self, short_name, *arguments, **options):
        self._cluster.add(v.storage_class(self.name(short_name), *arguments, **options))
        return self.name(short_name)

    def add_available(self, *volumes):
        self._cluster.add(*volumes)
        self._wait_for("PersistentVolume", {volume["metadata"]["name"] for volume in volumes}, "Available")

    def add_bound(self, *claims, **volume_arguments):
        """A claim that the controller saw before its volume would wait for the controller's next sweep."""
        volumes = {name: v.volume(self.name(name), **volume_arguments) for name in claims}
        self.add_available(*volumes.values())
        self._cluster.api.create_all(
            v.claim(name, volumeName=self.name(name), accessModes=volume["spec"]["accessModes"])
            for name, volume in volumes.items()
        )
        self._wait_for("PersistentVolumeClaim", set(claims), "Bound")

    def _wait_for(self, kind, names, phase):
        def behind():
            found = self._cluster.api.list(kind)
            return names - {each["metadata"]["name"] for each in found if each["status"].get("phase") == phase}

        wait_until(behind, lambda left: not left, what=f"each {kind} to be {phase}", timeout=30)

    def claim(self, name):
        return self._cluster.api.get("PersistentVolumeClaim", name)

    def selected_node(self, claim):
        return self.claim(claim)["metadata"].get("annotations", {}).get(v.SELECTED_NODE)

    def volume_of(self, claim):
        return self._cluster.api.get("PersistentVolume", self.claim(claim)["spec"]["volumeName"])

    def host_of(self, claim):
        """The one node of a claim's local volume."""
        (term,) = self.volume_of(claim)["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"]
        return term["matchExpressions"][0]["values"][0]


@pytest.fixture
def storage(cluster):
    return Storage(cluster)

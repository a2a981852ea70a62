from collections.abc import Iterator

import numpy as np

from plugins.volumes.kinds import CLAIM, STORAGE_CLASS, VOLUME
from plugins.volumes.migration import BETA_REGION, BETA_ZONE, REGION, ZONE_SEPARATOR
from plugins.volumes.storage import Storage, not_found
from scheduler.framework import SKIP, ZONE, Change, FilterPlugin, NodeView, Pod, Rejection, Skip

# A volume's label, and the one that answers for it on a node that lacks it.
_LABELS = {BETA_ZONE: ZONE, BETA_REGION: REGION, ZONE: ZONE, REGION: REGION}


class VolumeZone(FilterPlugin):
    """Keeps a pod in the zones and regions that its volumes are labelled with. A node with no such label suits all."""

    wakes_on = Change.NODE_LABELS
    watches = (CLAIM, VOLUME, STORAGE_CLASS)

    def pre_filter(self, pod: Pod, nodes: NodeView) -> Skip | Rejection | None:
        if not pod.volumes.claims or not (places := self._places(pod)):
            return SKIP
        return Rejection(True, places) if isinstance(places, str) else None

    def filter(self, pod: Pod, nodes: NodeView) -> Iterator[Rejection]:
        places = self._places(pod)
        if isinstance(places, str):
            yield Rejection(True, places)
        elif places:
            labelled = {key: nodes.has_label(key) for key in _LABELS}
            elsewhere = np.zeros(len(nodes), np.bool_)
            for key, values in places:
                elsewhere |= ~np.where(
                    labelled[key], nodes.has_label(key, values), nodes.has_label(_LABELS[key], values)
                )
            yield Rejection(elsewhere & np.any(list(labelled.values()), axis=0), "node(s) had no available volume zone")

    def _places(self, pod: Pod) -> list[tuple[str, list[str]]] | str:
        """Each label of the pod's volumes with its values, or why they can't be known."""
        storage = self.handle.shared(Storage)
        places = []
        for key in pod.volumes.claims:
            if (claim := storage.claim(key)) is None:
                if key in pod.volumes.ephemeral:
                    continue
                return not_found("persistentvolumeclaim", key.name)
            if storage.waits_for_consumer(claim):
                continue
            if not claim.volume_name:
                return f'persistentvolumeclaim "{key.name}" is not bound'
            if (volume := storage.volumes.get(claim.volume_name)) is None:
                return not_found("persistentvolume", claim.volume_name)
            for label in _LABELS:
                if all(values := volume.labels.get(label, "").split(ZONE_SEPARATOR)):
                    places.append((label, values))
        return places

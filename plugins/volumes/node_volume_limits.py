from collections.abc import Collection, Iterator
from datetime import datetime
from typing import Any

import numpy as np

from plugins.volumes.attachments import ANY_DRIVER, UNREGISTERED, Attachments, Occupant
from plugins.volumes.kinds import ATTACHMENT, CLAIM, CSI_NODE, STORAGE_CLASS, VOLUME, Attachment
from scheduler.framework import (
    SKIP,
    VOLUME_USES,
    Change,
    Diagnosis,
    FilterPlugin,
    Handle,
    Ints,
    Mask,
    NodeView,
    ObjectKey,
    Pod,
    Rejection,
    Remedy,
    Requested,
    Skip,
    WaitingPlugin,
)

OVER_LIMIT = "node(s) exceed max volume count"
# A volume that has been detaching, or awaited, for this long is stuck, and no longer worth waiting for.
DETACH_SECONDS = 360

_USES = Requested(VOLUME_USES)


class NodeVolumeLimits(FilterPlugin, WaitingPlugin):
    """Keeps each node within the number of volumes that its CSI drivers can attach.

    A driver that reports a limit on any node is expected to have one on all, so its pods wait until it has registered.
    """

    # A newcomer may attach the very volume that a pod needs, and a terminating pod may leave a nominee its slot.
    wakes_on = Change.POD_REMOVED | Change.POD_ADDED | Change.POD_TERMINATING
    watches = (CLAIM, VOLUME, STORAGE_CLASS, CSI_NODE, ATTACHMENT)

    def __init__(self, args: Any, handle: Handle) -> None:
        super().__init__(args, handle)
        self._books = handle.shared(Attachments)
        # A volume that its kubelet can't unmount never starts to detach. By preemptor, when each was first in its way.
        self._awaited_since: dict[Attachment | None, dict[str, float]] = {}
        handle.store(ATTACHMENT).subscribe(self._on_attachment)

    def pre_filter(self, pod: Pod, nodes: NodeView) -> Skip | None:
        return None if pod.volumes.claims or pod.volumes.disks else SKIP

    def filter(self, pod: Pod, nodes: NodeView) -> Iterator[Rejection]:
        over, leftovers_alone = np.zeros(len(nodes), np.bool_), np.ones(len(nodes), np.bool_)
        certain = {driver for driver, _ in self._books.needs(pod)}
        for driver, wanted in self._wanted(pod, certain):
            room = nodes.as_it_is.evaluate(self._books.columns(driver).room)
            registered = room > UNREGISTERED
            if driver in certain:
                yield Rejection(~registered, f"node(s) didn't have CSI driver {driver} registered")
            # Most nodes would have room even if each use of a volume took a slot of this driver.
            near = registered & (nodes.count(_USES) + len(wanted) > room)
            if near.any():
                too_many, too_many_pods = self._exceeds(driver, wanted, nodes.where(near), room[near])
                over[near] |= too_many
                leftovers_alone[near] &= ~too_many_pods
        yield Rejection(over, OVER_LIMIT, eviction_helps=~leftovers_alone)

    def post_filter(self, pod: Pod, diagnosis: Diagnosis) -> Remedy:
        """Keeps a preemptor waiting for its victims' volumes to detach, when it would otherwise evict again."""
        if not (diagnosis.nominated_node and pod.volumes.charges()):
            return Remedy()
        node = self.handle.nodes.named([diagnosis.nominated_node])
        residents, later = node.residents(), node
        if len(diagnosis.candidates.named([diagnosis.nominated_node])):  # or else no preemption waits for these pods
            later = node.without(residents[np.array([each.terminating for each in residents], np.bool_)])
        if not diagnosis.reasons(later).get(OVER_LIMIT):
            return Remedy()
        name = node[0].name
        detaching = False
        for driver, wanted in self._wanted(pod, {driver for driver, _ in self._books.needs(pod)}):
            leftovers = self._books.leftovers(driver, name, residents)
            stuck = {occupant for occupant, attachment in leftovers.items() if self._is_stuck(attachment, pod)}
            staying = self._books.used(driver, later.pods_on(0)) | stuck | wanted
            limit = self._books.limit(driver, name)
            if len(staying) > limit:
                return Remedy()
            detaching |= len(staying.union(leftovers)) > limit
        if not detaching:
            return Remedy()
        return Remedy(f"waiting for volumes to detach from node {name}.", name, retry_seconds=DETACH_SECONDS / 6)

    def _wanted(self, pod: Pod, drivers: Collection[str]) -> Iterator[tuple[str, set[Occupant]]]:
        for driver in sorted(self._books.limited_drivers):
            if driver in drivers or ANY_DRIVER in drivers:
                yield driver, self._books.used(driver, [pod])

    def _exceeds(self, driver: str, wanted: set[Occupant], nodes: NodeView, room: Ints) -> tuple[Mask, Mask]:
        """Where the pod would need a slot too many, and where it still would once the leftovers had detached."""
        books, bare = self._books, nodes.as_it_is
        columns = books.columns(driver)
        limit = bare.evaluate(columns.limit)
        total = bare.evaluate(columns.used)
        adds_a_volume, shares_a_volume = np.zeros((2, len(nodes)), np.bool_)
        for occupant in wanted:
            users = books.users(driver, occupant)
            in_use, attached = bare.count(users) > 0, nodes.has_name(books.attached_to(driver, occupant))
            total = total + ~(in_use | attached)
            shares_a_volume |= in_use
            adds_a_volume |= (nodes.count(users) == 0) & (in_use | ~attached)

        # `total` is exact without what-ifs. Each use that they add or take moves it by one at most,
        # and only the nodes that these bounds leave in doubt are recounted.
        taken = nodes.taken(_USES)
        added = nodes.count(_USES) + taken - bare.count(_USES)
        frees_a_slot = ~shares_a_volume & (taken > bare.evaluate(columns.idle_uses)) if np.any(taken) else 0
        unsure = adds_a_volume & (total - taken <= room) & (total + added - frees_a_slot > room)
        total = total - taken
        for index in unsure.nonzero()[0].tolist():
            leftovers = books.leftovers(driver, nodes[index].name, bare.pods_on(index))
            total[index] = len((books.used(driver, nodes.pods_on(index)) | wanted).difference(leftovers))
        over = adds_a_volume & (total > room)
        robs = self._robs_a_nominee(driver, wanted, nodes, ~adds_a_volume, limit)
        return over | robs, (over & (total > limit)) | robs

    def _robs_a_nominee(self, driver: str, wanted: set[Occupant], nodes: NodeView, among: Mask, limit: Ints) -> Mask:
        """Where the pod would keep a departing volume in a slot that a nominee awaits, as a victim's successor does."""
        robs = np.zeros(len(nodes), np.bool_)
        if nodes.shared:
            for index in (among & (nodes.pick(nodes.shared.per_node(_USES)) > 0)).nonzero()[0].tolist():
                staying = self._books.used(driver, (each for each in nodes.pods_on(index) if not each.terminating))
                robs[index] = not wanted <= staying and len(staying | wanted) > limit[index]
        return robs

    def _is_stuck(self, attachment: Attachment, pod: Pod) -> bool:
        now = self.handle.now()
        if attachment.detaching_since:
            return now - datetime.fromisoformat(attachment.detaching_since).timestamp() > DETACH_SECONDS
        earlier = self._awaited_since.get(attachment, {})
        waits = self._awaited_since[attachment] = {u: at for u, at in earlier.items() if now - at < 2 * DETACH_SECONDS}
        return now - waits.setdefault(pod.uid, now) > DETACH_SECONDS

    def _on_attachment(self, key: ObjectKey, old: Attachment | None, new: Attachment | None) -> None:
        self._awaited_since.pop(old, None)

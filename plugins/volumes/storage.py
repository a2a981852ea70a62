"""The cluster's storage objects, and the ways to get from one to another."""

from collections.abc import Callable, Collection, Hashable
from typing import Generic, TypeVar

from plugins.volumes.kinds import CLAIM, CSI_NODE, STORAGE_CLASS, VOLUME, Claim
from scheduler.framework import ClaimKey, Handle, ObjectKey, Store

T = TypeVar("T")


class Index(Generic[T]):
    """A store's objects by one of their features. It is up to date by the time that later subscribers are called."""

    def __init__(self, store: Store[T], feature: Callable[[T], Hashable]) -> None:
        self._feature = feature
        self._groups: dict[Hashable, dict[ObjectKey, T]] = {}
        store.subscribe(self._update)

    def __getitem__(self, feature: Hashable) -> Collection[T]:
        return self._groups[feature].values() if feature in self._groups else ()

    def _update(self, key: ObjectKey, old: T | None, new: T | None) -> None:
        if old is not None and (feature := self._feature(old)):
            del self._groups[feature][key]
            if not self._groups[feature]:
                del self._groups[feature]
        if new is not None and (feature := self._feature(new)):
            self._groups.setdefault(feature, {})[key] = new


class Storage:
    def __init__(self, handle: Handle) -> None:
        self.claims = handle.store(CLAIM)
        self.volumes = handle.store(VOLUME)
        self.classes = handle.store(STORAGE_CLASS)
        self.csi_nodes = handle.store(CSI_NODE)
        self.claims_naming = Index(self.claims, lambda claim: claim.volume_name)
        self.volumes_naming = Index(self.volumes, lambda volume: volume.claim)

    def claim(self, key: ClaimKey) -> Claim | None:
        return self.claims.objects.get(key)

    def waits_for_consumer(self, claim: Claim) -> bool:
        """Whether it is up to the scheduler to find the claim a volume."""
        if claim.volume_name:
            return False
        storage_class = self.classes.get(claim.class_name)
        return storage_class is not None and storage_class.waits_for_consumer


def not_found(kind: str, name: str) -> str:
    return f'{kind} "{name}" not found'

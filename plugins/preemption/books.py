"""What preemption remembers between attempts, for all profiles: who is being evicted, and how each preemptor fared.

Little depends on it. After a restart, nominations and terminating pods tell the next attempt where things stand.
"""

import asyncio
from collections import OrderedDict
from collections.abc import Collection
from dataclasses import dataclass, field

from plugins.preemption.search import Plan
from scheduler.framework import Handle, Pod

# A pending pod is tried every few minutes at the least, so one that has not been for this long is bound or gone.
_FORGET_SECONDS = 1800


@dataclass(eq=False)
class Sentence:
    """One pod's eviction. Every preemptor that counts on it sees it through, and the first to get there makes it."""

    pod: Pod
    claims: int = 0
    served: bool = False
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)


@dataclass(eq=False)
class Round:
    """One preemptor's plan, from the decision until the pod binds or plans again."""

    plan: Plan
    bystanders: Collection[str]  # the UIDs of the node's pods at the time of the decision
    evictions: int = 0  # made for this preemptor on this node
    interrupted: bool = False


@dataclass(eq=False)
class Record:
    """One preemptor."""

    seen_at: float = 0
    round: Round | None = None
    rooms_lost: int = 0
    resting_until: float = 0
    # By UID, until when to look for other victims than one that the API server would not delete, and what it said.
    refusals: dict[str, tuple[float, str]] = field(default_factory=dict)


class Books:
    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._records: OrderedDict[str, Record] = OrderedDict()  # the longest unseen first
        self._sentences: dict[str, Sentence] = {}

    def record(self, preemptor: Pod) -> Record:
        """The pod's record, or a blank one, which lasts only if it is given to `keep`."""
        if preemptor.uid in self._records:
            self.keep(preemptor, self._records[preemptor.uid])
        return self._records.get(preemptor.uid) or Record()

    def keep(self, preemptor: Pod, record: Record) -> None:
        record.seen_at = self._handle.now()
        self._records[preemptor.uid] = record
        self._records.move_to_end(preemptor.uid)
        while next(iter(self._records.values())).seen_at < record.seen_at - _FORGET_SECONDS:
            self._records.popitem(last=False)

    def condemned(self) -> Collection[str]:
        """The UIDs of the pods that are being evicted, from the decision until the cache shows it."""
        for uid in [uid for uid, sentence in self._sentences.items() if not sentence.claims]:
            pod = self._handle.resident(uid)
            if pod is None or pod.terminating:
                del self._sentences[uid]
        return self._sentences.keys()

    def claim(self, victim: Pod) -> Sentence:
        sentence = self._sentences.setdefault(victim.uid, Sentence(victim))
        sentence.claims += 1
        return sentence

    def release(self, sentence: Sentence) -> None:
        sentence.claims -= 1
        if not sentence.claims and not sentence.served:
            del self._sentences[sentence.pod.uid]

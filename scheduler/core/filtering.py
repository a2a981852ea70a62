"""PreFilter and Filter: which nodes of a view can take a pod, and why the others can't."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from scheduler.cache.columns import Mask
from scheduler.cache.pod_set import PodSet
from scheduler.cache.view import NodeView
from scheduler.core.profile import PluginError, Profile
from scheduler.framework import SKIP, FilterPlugin, OnlyNodes, Plugin, PreFilterPlugin, Rejection, unavailable
from scheduler.model.pod import Pod

_NOT_NAMED = "node(s) didn't satisfy plugin(s) [{}]"


class _Status(NamedTuple):
    plugin: Plugin
    view: NodeView
    rejected: Mask
    rejection: Rejection


class Verdict:
    """A node is reported under the first plugin that rejects it. Later plugins don't see it.

    With nominees, a node must pass both with them and without: they hold room, but may never arrive to attract a pod.
    Only a plugin that wakes on an added pod can be swayed in that way, so only those judge twice.
    """

    def __init__(self, profile: Profile, pod: Pod, nodes: NodeView, nominees: PodSet | None = None) -> None:
        refusals = profile.refusals if type(self) is Verdict else None
        if refusals and (earlier := refusals.get(pod, nodes, nominees)):
            self.__dict__ = earlier.__dict__  # with whatever either goes on to work out
            return
        self._profile = profile
        self._pod = pod
        self._nodes = nodes
        self._statuses: list[_Status] = []
        self._naming_plugins: list[Plugin] = []
        self._unnamed = 0
        self._reason_for_all = ""
        self._message = ""
        self._candidates: NodeView | None = None
        self._obstacles: set[Plugin] = set()
        if nominees:
            nodes = self._judge(nodes.sharing(nominees), profile.pre_filter, profile.filter).sharing(None)
        plugins = profile.helped_by_pods if nominees else (profile.pre_filter, profile.filter)
        self.feasible = self._judge(nodes, *plugins) if len(nodes) else nodes
        if refusals and not len(self.feasible):
            refusals.put(pod, self._nodes, nominees, self)

    @property
    def plugins(self) -> set[Plugin]:
        """The plugins that kept the pod off some node."""
        return {status.plugin for status in self._statuses}.union(self._naming_plugins)

    @property
    def obstacles(self) -> set[Plugin]:
        """The same, and the plugins that a diagnosis has added to this set."""
        self._obstacles = self._obstacles or self.plugins
        return self._obstacles

    def reasons(self) -> dict[str, int]:
        counts: Counter[str] = Counter()
        for status in self._statuses:
            counts[status.rejection.reason] += int(np.count_nonzero(status.rejected))
        if self._unnamed:
            names = " ".join(sorted({plugin.name for plugin in self._naming_plugins}))
            counts[_NOT_NAMED.format(names)] = self._unnamed
        return counts

    def message(self) -> str:
        self._message = self._message or unavailable(len(self._nodes), self._reason_for_all or self.reasons())
        return self._message

    def candidates(self) -> NodeView:
        """The rejected nodes where eviction could answer every reason. A node that PreFilter left out is none.

        Two verdicts give the very same view only if they are on like pods in an unchanged cluster.
        """
        if self._candidates is None:
            self._candidates = self._nodes.where(self._hopeful()).sharing(self._nodes.shared)
        return self._candidates

    def _hopeful(self) -> Mask:
        size = len(self._nodes.cluster)
        hopeful, hopeless = np.zeros(size, np.bool_), np.zeros(size, np.bool_)
        for _, view, rejected, rejection in self._statuses:
            helps = rejection.eviction_helps
            for marks, marked in (hopeful, rejected), (hopeless, rejected & np.logical_not(helps)):
                if len(view) == size:
                    marks |= marked
                else:
                    marks[view.rows[marked]] = True
        return self._nodes.pick(hopeful & ~hopeless)

    def _judge(
        self, nodes: NodeView, pre_filters: Sequence[PreFilterPlugin], filters: Sequence[FilterPlugin]
    ) -> NodeView:
        nodes, skipped = self._pre_filter(nodes, pre_filters)
        for plugin in self._profile.timed("Filter", filters if len(nodes) else ()):
            if plugin in skipped:
                continue
            judged = nodes
            try:
                nodes = self._reject(plugin, nodes, plugin.filter(self._pod, nodes), plugin.reports_every_reason)
            except (Exception, SystemExit) as error:
                raise PluginError("Filter", plugin, error) from error
            if nodes is not judged and not len(nodes):
                break
        return nodes

    def _pre_filter(self, nodes: NodeView, plugins: Sequence[PreFilterPlugin]) -> tuple[NodeView, set[Plugin]]:
        skipped: set[Plugin] = set()
        rejections: list[tuple[Plugin, Rejection]] = []
        named: list[tuple[Plugin, frozenset[str]]] = []
        for plugin in self._profile.timed("PreFilter", plugins):
            try:
                result = plugin.pre_filter(self._pod, nodes)
                if result is SKIP:
                    skipped.add(plugin)
                elif isinstance(result, OnlyNodes):
                    named.append((plugin, frozenset(result.names)))
                elif result is not None and _checked_mask(result, nodes) is not None:
                    rejections.append((plugin, result))
            except (Exception, SystemExit) as error:
                raise PluginError("PreFilter", plugin, error) from error

        if rejections:
            whole = nodes
            # What eviction can't help comes first, or preemption would try those nodes in vain.
            for rejecter, rejection in sorted(rejections, key=lambda each: bool(np.any(each[1].eviction_helps))):
                mask = np.broadcast_to(rejection.nodes, len(whole))
                if not self._statuses and mask.all():
                    self._reason_for_all = rejection.reason
                still_in = np.isin(whole.rows, nodes.rows)
                helps = np.broadcast_to(rejection.eviction_helps, len(whole))
                nodes = self._reject(rejecter, nodes, [Rejection(mask[still_in], rejection.reason, helps[still_in])])
        for namer, names in named:
            before, nodes = len(nodes), nodes.named(names)
            self._unnamed += before - len(nodes)
            self._naming_plugins.append(namer)
        return nodes, skipped

    def _reject(
        self, plugin: Plugin, nodes: NodeView, rejections: Iterable[Rejection], every_reason: bool = False
    ) -> NodeView:
        out: Mask | None = None
        for rejection in rejections:
            mask = _checked_mask(rejection, nodes)
            if mask is None:
                continue
            self._statuses.append(
                _Status(plugin, nodes, mask if out is None or every_reason else mask & ~out, rejection)
            )
            out = mask if out is None else out | mask
        return nodes if out is None else nodes.where(~out)


class Objection(NamedTuple):
    row: int  # the node's index in the whole cluster's view
    plugin: str
    reason: str
    detail: Callable[[], str] | None


class Objections(Verdict):
    """Every reason against every node: a rejected node goes on to the next plugin. `feasible` means nothing here."""

    def __iter__(self) -> Iterator[Objection]:
        """A reason can come more than once for a node, as from both PreFilter and Filter."""
        for plugin, view, rejected, rejection in self._statuses:
            for index, row in zip(rejected.nonzero()[0].tolist(), view.rows[rejected].tolist(), strict=True):
                detail = partial(_detail, plugin, rejection.detail, index) if rejection.detail else None
                yield Objection(row, plugin.name, rejection.reason, detail)
        names = " ".join(sorted({plugin.name for plugin in self._naming_plugins}))
        for row in np.setdiff1d(self._nodes.rows, self.feasible.rows).tolist():
            yield Objection(row, names, _NOT_NAMED.format(names), None)

    def _reject(
        self, plugin: Plugin, nodes: NodeView, rejections: Iterable[Rejection], every_reason: bool = False
    ) -> NodeView:
        super()._reject(plugin, nodes, rejections, every_reason=True)
        return nodes


def _detail(plugin: Plugin, detail: Callable[[int], str], index: int) -> str:
    try:
        return detail(index)
    except (Exception, SystemExit) as error:
        raise PluginError("Filter", plugin, error) from error


def _checked_mask(rejection: Rejection, nodes: NodeView) -> Mask | None:
    """The nodes that a rejection rules out, if any. Raises while the fault can still be laid at its plugin's door."""
    mask, shapes = np.asarray(rejection.nodes), ((), (len(nodes),))
    if mask.dtype != np.bool_ or mask.shape not in shapes:
        raise TypeError("a rejection needs True or a boolean array with one entry for each node of the view")
    if not np.count_nonzero(mask):
        return None
    if not isinstance(rejection.reason, str) or np.asarray(rejection.eviction_helps).shape not in shapes:
        raise TypeError("a rejection needs a reason in words, and `eviction_helps` for all nodes or for each")
    return mask.copy() if mask.ndim else np.ones(len(nodes), np.bool_)


class Diagnosis:
    """PostFilter's way to the filters. It notes every plugin that stands in the pod's way, in trials too."""

    def __init__(
        self,
        profile: Profile,
        pod: Pod,
        verdict: Verdict,
        nominees: PodSet | None,
        nominated: str,
        *,
        allies: Collection[str] = (),
    ) -> None:
        self._profile = profile
        self._pod = pod
        self._verdict = verdict
        self._nominees = nominees
        self.nominated_node = nominated
        self.allies = allies
        self.plugins = verdict.obstacles

    @property
    def candidates(self) -> NodeView:
        return self._verdict.candidates()

    def fits(self, nodes: NodeView) -> Mask:
        fits = np.zeros(len(nodes.cluster), np.bool_)
        fits[self._try(nodes).feasible.rows] = True
        return nodes.pick(fits)

    def reasons(self, nodes: NodeView) -> dict[str, int]:
        return self._try(nodes).reasons()

    def _try(self, nodes: NodeView) -> Verdict:
        verdict = Verdict(self._profile, self._pod, nodes, self._nominees)
        self.plugins |= verdict.plugins
        return verdict

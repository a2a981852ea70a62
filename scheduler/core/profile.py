"""A profile's plugins, ready to call."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import structlog

from scheduler import framework
from scheduler.cache.view import NodeMemory
from scheduler.config.documents import InputError
from scheduler.config.profiles import ProfilePlan
from scheduler.core.plugin_timer import PluginTimer
from scheduler.core.refusals import Refusals
from scheduler.framework import Arguments, Handle, Plugin, Pod, blame

_BUILT_IN = "plugins."

log = structlog.get_logger()


class PluginError(Exception):
    """A plugin raised, or broke its contract. It fails one pod's attempt."""

    def __init__(self, point: str, plugin: Plugin, cause: object) -> None:
        if isinstance(cause, BaseException) and not plugin.__module__.startswith(_BUILT_IN):
            cause = blame(cause, plugin.__module__)
        super().__init__(f'running {point} plugin "{plugin.name}": {str(cause) or repr(cause)}')


def _start(plugin: type[Plugin], args: Arguments, handle: Handle) -> Plugin:
    try:
        return plugin(args, handle)
    except (Exception, SystemExit) as error:
        raise InputError(f"plugin {plugin.__name__} can't start: {blame(error, plugin.__module__)}") from error


class Profile:
    def __init__(self, plan: ProfilePlan, handle: Handle) -> None:
        self.name = plan.scheduler_name
        self.plugins = {name: _start(plugin, args, handle) for name, (plugin, args) in plan.plugins.items()}
        self.timed = handle.shared(PluginTimer).timed

        def at(point: str, *, unless: Callable[..., Any] | None = None) -> Sequence[Any]:
            plugins = [self.plugins[name] for name in plan.points[point]]
            return [plugin for plugin in plugins if unless is None or getattr(type(plugin), point) is not unless]

        self.pre_enqueue: Sequence[framework.PreEnqueuePlugin] = at("pre_enqueue")
        self.queue_sort: framework.QueueSortPlugin = at("queue_sort")[0]
        self.gang: framework.GangPlugin | None = next(iter(at("gang")), None)
        self.pre_filter: Sequence[framework.PreFilterPlugin]
        self.pre_filter = at("pre_filter", unless=framework.PreFilterPlugin.pre_filter)
        self.filter: Sequence[framework.FilterPlugin] = at("filter")
        self.helped_by_pods = (
            [plugin for plugin in self.pre_filter if framework.Change.POD_ADDED in plugin.wakes_on],
            [plugin for plugin in self.filter if framework.Change.POD_ADDED in plugin.wakes_on],
        )
        # Nothing says what else another plugin reads.
        built_in = all(each.__module__.startswith(_BUILT_IN) for each in (*self.pre_filter, *self.filter))
        self.refusals: Refusals[Any] | None = Refusals() if built_in else None
        self.post_filter: Sequence[framework.PostFilterPlugin] = at("post_filter")
        self.pre_score: Sequence[framework.PreScorePlugin] = at("pre_score", unless=framework.PreScorePlugin.pre_score)
        self.score: Sequence[tuple[framework.ScorePlugin, int]]
        self.score = list(zip(at("score"), plan.points["score"].values(), strict=True))
        self.score_memories: OrderedDict[Hashable, NodeMemory | None] = OrderedDict()
        self.reserve: Sequence[framework.ReservePlugin] = at("reserve")
        self.permit: Sequence[framework.PermitPlugin] = at("permit")
        self.pre_bind: Sequence[framework.PreBindPlugin] = at("pre_bind")
        self.bind: Sequence[framework.BindPlugin] = at("bind")
        self.post_bind: Sequence[framework.PostBindPlugin] = at("post_bind")

    def gate(self, pod: Pod) -> tuple[Plugin, str] | None:
        """The plugin that keeps the pod from being tried, if any, and why."""
        for plugin in self.pre_enqueue:
            try:
                reason = plugin.pre_enqueue(pod)
            except (Exception, SystemExit) as error:
                raise PluginError("PreEnqueue", plugin, error) from error
            if reason is not None:
                return plugin, reason
        return None

    def run_reserve(self, pod: Pod, node_name: str) -> str | None:
        """After a refusal or an error, the caller has to `run_unreserve`."""
        for plugin in self.timed("Reserve", self.reserve):
            try:
                reason = plugin.reserve(pod, node_name)
            except (Exception, SystemExit) as error:
                raise PluginError("Reserve", plugin, error) from error
            if reason is not None:
                return reason
        return None

    def run_unreserve(self, pod: Pod, node_name: str) -> None:
        for plugin in reversed(self.reserve):
            try:
                plugin.unreserve(pod, node_name)
            except (Exception, SystemExit):
                log.exception("Unreserve failed", plugin=plugin.name, pod=pod.key)

"""The real engine on virtual time. Nothing happens between two calls of `settle` or `advance`.

Objects are API dicts, as `e2e.builders` makes them. One is named by `namespace/name`, or by its bare name in the
default namespace, and is a pod unless `kind` says otherwise.
"""

import asyncio
from random import Random

from prometheus_client import CollectorRegistry

from e2e import builders
from scheduler.config.load import parse_config
from scheduler.config.registry import InstalledPlugins
from scheduler.core.engine import Engine
from scheduler.core.profile import Profile
from scheduler.model.pod import parse_pod
from scheduler.offline.virtual_time import VirtualTimeLoop
from tests.objects import Objects, key_of, name_of
from tests.outlet import Fault, RecordingOutlet

INSTALLED = dict(InstalledPlugins())
VERBS = {"bind", "read", "status", "patch", "delete", "evict"}
# Longer than the gap between early retries, and much shorter than a backoff.
QUIET_SECONDS = 0.02


def registry(*plugins):
    return INSTALLED | {plugin.__name__: plugin for plugin in plugins}


class Cluster:
    def __init__(self):
        self.loop = VirtualTimeLoop()
        self.loop.set_exception_handler(lambda _, context: self._crashes.append(context))
        self.objects = Objects(self.loop)
        self._crashes = []
        self.start()

    def start(self, configuration=None, *, plugins=(), seed=0):
        """Starts a new engine on the same objects. Without a configuration, `plugins` follow the default ones."""
        self._stop()
        enabled = [{"name": plugin.__name__} for plugin in plugins]
        document = configuration or builders.configuration(
            builders.profile(plugins={"multiPoint": {"enabled": enabled}})
        )
        self.outlet = RecordingOutlet(self.objects, self.loop)
        self.config = parse_config(document, registry(*plugins))
        self.engine = Engine(
            self.config,
            self.outlet,
            clock=self.objects.now,
            random=Random(seed),
            registry=CollectorRegistry(),
        )
        self.objects.connect(self.engine)
        self.engine.may_schedule.set()
        self._running = self.loop.create_task(self.engine.run())

    def close(self):
        self._stop()
        self.loop.close()

    def _stop(self):
        while tasks := asyncio.all_tasks(self.loop):
            for task in tasks:
                task.cancel()
            self.loop.run_until_complete(asyncio.wait(tasks))

    # Time

    def advance(self, seconds):
        self.loop.run_until_complete(asyncio.wait([self._running], timeout=seconds))
        if self._running.done():
            self._running.result()
        for crash in self._crashes:
            raise crash.get("exception") or AssertionError(crash["message"])

    def spend(self, seconds):
        """For a plugin to call: time passes, and nothing else runs."""
        self.loop._skipper.now += seconds

    def settle(self):
        """Runs until all that is left waits for a change, a held request, or a timer such as a full backoff."""
        for _ in range(5000):
            before = len(self.outlet.requests), len(self.outlet.events)
            self.advance(QUIET_SECONDS)
            if before == (len(self.outlet.requests), len(self.outlet.events)):
                return
        raise AssertionError("the scheduler never comes to rest")

    # What others do

    def add(self, *objects):
        for raw in objects:
            self.objects.create(raw)

    def update(self, *objects):
        """Replaces objects, but for what the API server filled in: the UID and times, a pod's node and its status."""
        for raw in objects:
            key = key_of(name_of(raw), raw["kind"])
            old = self.objects.stored[key]
            mutable = ("labels", "annotations")
            metadata = {field: value for field, value in old["metadata"].items() if field not in mutable}
            new = old | raw | {"metadata": metadata | raw["metadata"]}
            if raw["kind"] == "Pod" and "nodeName" in old["spec"]:
                new["spec"] = new["spec"] | {"nodeName": old["spec"]["nodeName"]}
            self.objects.put(key, new)

    def patch(self, name, patch, *, kind="Pod"):
        self.objects.patch(key_of(name, kind), patch)

    def delete(self, *objects, kind="Pod"):
        """Removes objects at once, given as dicts or names."""
        for each in objects:
            key = key_of(each, kind) if isinstance(each, str) else key_of(name_of(each), each["kind"])
            assert key in self.objects.stored, f"{key} doesn't exist"
            self.objects.put(key, None)

    def terminate(self, *names):
        """Deletes pods gracefully, as the engine does: a bound one stays until `finish_deletions`."""
        for name in names:
            self.outlet.terminate(key_of(name, "Pod"))

    def finish_deletions(self):
        self.delete(*self.terminating())

    # Faults

    def fail_next(self, verb, status, *, lands_after=None, retry_seconds=0):
        """Answers the next request of a verb with an HTTP status, or 0 for no answer. It may land all the same."""
        assert verb in VERBS
        self.outlet.faults[verb].append(Fault(status, lands_after, retry_seconds))

    def refuse_next_bind(self):
        self.fail_next("bind", 403)

    def lose_next_reply(self, verb="bind"):
        self.fail_next(verb, 0, lands_after=0)

    def hold(self, *channels):
        """Stalls the requests of some verbs, or some watches: "pending", "bound" or a kind, such as "Node"."""
        for verb in VERBS.intersection(channels):
            self.outlet.gates.setdefault(verb, asyncio.Event())
        self.objects.held.update(set(channels) - VERBS)

    def release(self, *channels):
        """Lets some or all go on. Watches catch up one after another, in the order given."""
        for channel in channels or [*self.outlet.gates, *sorted(self.objects.held)]:
            if channel in VERBS:
                self.outlet.gates.pop(channel).set()
            else:
                self.loop.call_soon(self._catch_up, channel)

    def relist(self, *watches):
        """Drops the held changes of some or all watches for a fresh list, which `release` then delivers."""
        self.objects.relist(*watches)

    def _catch_up(self, watch):
        self.objects.held.discard(watch)
        self.objects.deliver()

    # What came of it

    def get(self, name, *, kind="Pod"):
        return self.objects.stored.get(key_of(name, kind))

    def all(self, kind="Pod"):
        return {name_of(raw): raw for key, raw in self.objects.stored.items() if key[0] == kind}

    def placements(self):
        """Every bound pod's node, whoever bound it."""
        return {name: raw["spec"]["nodeName"] for name, raw in self.all().items() if raw["spec"].get("nodeName")}

    def pending(self):
        return self.all().keys() - self.placements().keys()

    def terminating(self):
        return {name for name, raw in self.all().items() if "deletionTimestamp" in raw["metadata"]}

    def condition(self, name):
        """The `reason` and `message` of a pod's PodScheduled=False, or None."""
        return parse_pod(self.get(name)).condition

    def why_pending(self, name):
        """The condition's message, without what preemption adds to it."""
        return self.condition(name).message.partition(" preemption: ")[0]

    def nomination(self, name):
        return parse_pod(self.get(name)).nominated_node

    def events(self, name, reason=None):
        return [event for pod, event in self.outlet.events if pod == name and reason in (None, event.reason)]

    def requests(self, *verbs):
        """What this engine has asked of the API server, in order, whether or not it succeeded."""
        return [request for request in self.outlet.requests if not verbs or request.verb in verbs]

    def profile(self):
        """Another copy of the first profile's plugins, to call directly on `engine.nodes`."""
        return Profile(self.config.profiles[0], self.engine)

    def metric(self, name, **labels):
        return self.engine.registry.get_sample_value(name, labels)

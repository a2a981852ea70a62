"""Plugins made on the spot from plain functions, and configurations that use them."""

from e2e.builders import configuration, profile
from scheduler.config.profiles import POINTS

NO_PREEMPTION = {"postFilter": {"disabled": [{"name": "*"}]}}


def plugin(name, **members):
    """A plugin class at each extension point that a member is named for. Functions take no `self`."""
    bases = [base for point, base in POINTS.items() if point.replace("queue_sort", "sort_key") in members]
    leaves = tuple(base for base in bases if not any(other is not base and issubclass(other, base) for other in bases))
    if "reserve" in members:
        members.setdefault("unreserve", lambda *_: None)
    return type(name, leaves, {key: staticmethod(each) if callable(each) else each for key, each in members.items()})


def only(*names, **weights):
    """A PluginSet of just these plugins."""
    enabled = [{"name": name} for name in names] + [{"name": name, "weight": each} for name, each in weights.items()]
    return {"disabled": [{"name": "*"}], "enabled": enabled}


def with_plugins(**points):
    return configuration(profile(plugins=points))


def with_args(name, args, **points):
    return configuration(profile(plugins=points, pluginConfig=[{"name": name, "args": args}]))

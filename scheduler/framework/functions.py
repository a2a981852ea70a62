"""Plugins written as a plain function of one pod and one node.

By default the function is asked about every node at every attempt, so it may read anything. With `per_template`, its
answers are kept for as long as what it was given stays the same.
"""

import inspect
import struct
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, TypeVar, get_type_hints, overload

import numpy as np
from numpy.typing import NDArray
from pydantic.alias_generators import to_pascal

from scheduler.cache.changes import ANY_CHANGE, Change
from scheduler.cache.columns import Ints
from scheduler.cache.view import NodeMemory, NodeView
from scheduler.framework.handle import Handle
from scheduler.framework.plugin import Arguments, FilterPlugin, Plugin, ScorePlugin
from scheduler.framework.results import MAX_SCORE, Rejection, Scores
from scheduler.model.pod import Pod

F = TypeVar("F", bound=Callable[..., str | None])
S = TypeVar("S", bound=Callable[..., float])

# Each takes 16 bytes a node.
MAX_TEMPLATES = 256
# A reason that quotes a node's own figures would otherwise make the pod's condition as long as the cluster.
MAX_REASONS = 8
MAX_KEPT_REASONS = 20_000

_NODE_CHANGES = Change.NODE_LABELS | Change.NODE_TAINTS | Change.NODE_ALLOCATABLE | Change.NODE_OTHER
_SIGNATURES = [("pod", "node", *pods, *args) for pods in ((), ("pods",)) for args in ((), ("args",))]


@overload
def node_filter(function: F, /) -> F: ...
@overload
def node_filter(*, name: str = "", per_template: bool = False) -> Callable[[F], F]: ...
def node_filter(function: Any = None, /, *, name: str = "", per_template: bool = False) -> Any:
    """Makes a filter of `function(pod, node[, pods][, args])`, which returns None to allow the node, or why not.

    `per_template` declares that the answer depends on nothing but the parameters, and of `pod` only on its template.
    """
    return _decorate(function, _FunctionFilter, name, per_template=per_template)


@overload
def node_score(function: S, /) -> S: ...
@overload
def node_score(*, name: str = "", per_template: bool = False, relative: bool = False) -> Callable[[S], S]: ...
def node_score(function: Any = None, /, *, name: str = "", per_template: bool = False, relative: bool = False) -> Any:
    """Makes a score of `function(pod, node[, pods][, args])`, which returns 0 to 100. Higher is better.

    With `relative` it returns any number: of the nodes that fit, the lowest gets 0 and the highest 100.
    """
    return _decorate(function, _FunctionScore, name, per_template=per_template, relative=relative)


def plugin_class(value: object) -> type[Plugin] | None:
    """The plugin that a class or a decorated function stands for."""
    found = vars(value).get("plugin") if inspect.isfunction(value) else value
    return found if isinstance(found, type) and issubclass(found, Plugin) else None


def _decorate(function: Any, base: type["_Function"], name: str, **options: bool) -> Any:
    if function is None:
        return lambda function: _decorate(function, base, name, **options)
    if not inspect.isfunction(function) or inspect.iscoroutinefunction(function) or hasattr(function, "plugin"):
        raise TypeError("a plugin is one plain function, not async, under one decorator whose options are keywords")
    parameters = inspect.signature(function).parameters
    if tuple(parameters) not in _SIGNATURES or any(p.kind > p.POSITIONAL_OR_KEYWORD for p in parameters.values()):
        raise TypeError(f"the parameters of {function.__name__} should be pod, node and, if it needs them, pods, args")
    takes_pods = "pods" in parameters
    attributes = {
        "__module__": function.__module__,
        "__doc__": function.__doc__,
        "Args": _arguments_of(function) if "args" in parameters else Arguments,
        "function": staticmethod(function),
        "takes_pods": takes_pods,
        "takes_args": "args" in parameters,
        "wakes_on": _NODE_CHANGES if options["per_template"] and not takes_pods else ANY_CHANGE,
    }
    vars(function)["plugin"] = type(name or to_pascal(function.__name__), (base,), attributes | options)
    return function


def _arguments_of(function: Callable[..., Any]) -> type[Arguments]:
    model = get_type_hints(function).get("args")
    if not (isinstance(model, type) and issubclass(model, Arguments)):
        raise TypeError(f"the parameter args of {function.__name__} needs a subclass of Arguments as its annotation")
    return model


class _Template:
    """A pod without what tells it from the other pods of its workload, as a key."""

    def __init__(self, pod: Pod) -> None:
        blank: Any = dict.fromkeys(("uid", "name", "created", "started", "resource_version", "nominated_node"), "")
        self.pod = pod._replace(**blank, node_name="", condition=None)

    def __hash__(self) -> int:
        pod = self.pod
        return hash((pod.namespace, pod.controller, *pod.labels.values(), *pod.requests.actual.values()))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Template) and self.pod == other.pod


class _Neighbours(NodeMemory):
    """Each node's pods as a tuple, which is made again only when they change."""

    def __init__(self, _: Handle) -> None:
        super().__init__(np.object_)

    def of(self, nodes: NodeView) -> list[tuple[Pod, ...]]:
        def collect(nodes: NodeView) -> Any:
            return np.fromiter((tuple(nodes.pods_on(index)) for index in range(len(nodes))), np.object_, len(nodes))

        return nodes.remembered(self, collect).tolist()  # type: ignore[no-any-return]


class _Function(Plugin):
    function: ClassVar[Callable[..., Any]]
    takes_pods: ClassVar[bool]
    takes_args: ClassVar[bool]
    per_template: ClassVar[bool]

    def __init__(self, args: Any, handle: Handle) -> None:
        super().__init__(args, handle)
        self._neighbours = handle.shared(_Neighbours)
        self._memories: OrderedDict[_Template, NodeMemory] = OrderedDict()

    def _answers(
        self, pod: Pod, nodes: NodeView, pack: Callable[[list[Any], NodeView], Any], dtype: type[np.generic]
    ) -> NDArray[Any]:
        """What the function says of each node, as `pack` checks it and turns it into an array."""
        if not self.per_template:
            return pack(self._ask(pod, nodes), nodes)  # type: ignore[no-any-return]
        template = _Template(pod)
        memory = self._memories.pop(template, None) or NodeMemory(dtype, follows_pods=self.takes_pods)
        self._memories[template] = memory
        if len(self._memories) > MAX_TEMPLATES:
            self._memories.popitem(last=False)
        return nodes.remembered(memory, lambda nodes: pack(self._ask(template.pod, nodes), nodes))

    def _ask(self, pod: Pod, nodes: NodeView) -> list[Any]:
        # Spelled out four times, because Python makes a plain call from a comprehension in half the time of any other.
        function, args, remaining = type(self).function, self.args, iter(nodes)
        try:
            if not self.takes_pods:
                if self.takes_args:
                    return [function(pod, node, args) for node in remaining]
                return [function(pod, node) for node in remaining]
            pairs = zip(remaining, self._neighbours.of(nodes), strict=True)
            if self.takes_args:
                return [function(pod, node, pods, args) for node, pods in pairs]
            return [function(pod, node, pods) for node, pods in pairs]
        except (Exception, SystemExit) as error:
            error.add_note(f"on node {nodes[len(nodes) - len(list(remaining)) - 1].name}")
            raise

    def _wrong(self, answers: list[Any], nodes: NodeView, is_valid: Callable[[Any], bool], wanted: str) -> Exception:
        index = next(index for index, answer in enumerate(answers) if not is_valid(answer))
        function = type(self).function.__name__
        return ValueError(f"{function} returned {answers[index]!r:.60} for node {nodes[index].name}, not {wanted}")


class _FunctionFilter(_Function, FilterPlugin):
    def __init__(self, args: Any, handle: Handle) -> None:
        super().__init__(args, handle)
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._reasons = [""]  # by code
        self._codes: dict[str | None, int] = {None: 0}
        self._memories.clear()

    def filter(self, pod: Pod, nodes: NodeView) -> Iterator[Rejection]:
        if len(self._codes) > MAX_KEPT_REASONS:
            self._start_afresh()
        codes = self._answers(pod, nodes, self._encode, np.int64)
        if not np.count_nonzero(codes):
            return
        reasons, present = self._reasons, (np.bincount(codes)[1:].nonzero()[0] + 1).tolist()
        # Preemption tries the function on each node without its victims, so it evicts only if the answer changes.
        if len(present) > MAX_REASONS:
            yield Rejection(
                codes != 0, f"node(s) didn't pass {self.name}", self.takes_pods, lambda i: reasons[codes[i]]
            )
        else:
            yield from (Rejection(codes == code, reasons[code], self.takes_pods) for code in present)

    def _encode(self, answers: list[Any], nodes: NodeView) -> Ints:
        def is_valid(answer: Any) -> bool:
            # False must not pass for "no objection".
            return answer is None or (isinstance(answer, str) and answer != "")

        codes = self._codes
        try:
            distinct = set(answers)
        except TypeError:
            distinct = {False}
        if not all(map(is_valid, distinct)):
            raise self._wrong(answers, nodes, is_valid, "None to allow the node or a reason in words")
        if distinct == {None}:
            return np.zeros(len(answers), np.int64)
        for answer in distinct.difference(codes):
            codes[answer] = len(codes)
            self._reasons.append(answer)
        return np.frombuffer(struct.pack(f"{len(answers)}q", *map(codes.__getitem__, answers)), np.int64)


class _FunctionScore(_Function, ScorePlugin):
    relative: ClassVar[bool]

    def score(self, pod: Pod, nodes: NodeView) -> Scores:
        numbers = self._answers(pod, nodes, self._numbers, np.float64)
        if self.relative:
            least, most = numbers.min(), numbers.max()
            if least == most:
                return 0
            numbers = (numbers - least) / (most - least) * MAX_SCORE
        scores: Ints = np.rint(numbers).astype(np.int64)
        return scores

    def _numbers(self, answers: list[Any], nodes: NodeView) -> NDArray[np.float64]:
        least, most = (-1e300, 1e300) if self.relative else (0, MAX_SCORE)

        def checked(answers: list[Any]) -> NDArray[np.float64] | None:
            try:  # unlike NumPy, this takes neither None nor text for a number
                numbers = np.frombuffer(struct.pack(f"{len(answers)}d", *answers))
            except (struct.error, OverflowError):
                return None
            return numbers if least <= numbers.min() and numbers.max() <= most else None

        if (numbers := checked(answers)) is None:
            wanted = "a finite number" if self.relative else f"a number from 0 to {MAX_SCORE}"
            raise self._wrong(answers, nodes, lambda answer: checked([answer]) is not None, wanted)
        return numbers

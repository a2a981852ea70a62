"""Rules that place a pod relative to other pods: affinity terms and spread constraints."""

from typing import Annotated, NamedTuple

from pydantic import Field

from scheduler.model.node_selectors import NodeAffinityRules
from scheduler.model.schema import Closed, one_of
from scheduler.model.selectors import Labels, LabelSelector, Selector, selector_of


class AffinityTerm(NamedTuple):
    """One term of a pod's affinity or anti-affinity. Pods of one template have equal terms."""

    attracts: bool
    weight: int  # 0 for a required term
    topology_key: str
    selector: Selector
    namespaces: frozenset[str]
    namespace_selector: Selector | None

    @property
    def required(self) -> bool:
        return not self.weight

    def matches(self, namespace: str, namespace_labels: Labels, labels: Labels) -> bool:
        in_scope = namespace in self.namespaces or (
            self.namespace_selector is not None and self.namespace_selector.matches(namespace_labels)
        )
        return in_scope and self.selector.matches(labels)


class _Term(Closed):
    topology_key: str
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    # The API server has merged these two into the selector.
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()

    def resolve(self, own_namespace: str, *, attracts: bool, weight: int) -> AffinityTerm:
        scope = self.namespace_selector
        return AffinityTerm(
            attracts=attracts,
            weight=weight,
            topology_key=self.topology_key,
            selector=selector_of(self.label_selector),
            namespaces=frozenset(self.namespaces if self.namespaces or scope else [own_namespace]),
            namespace_selector=scope.selector if scope else None,
        )


class _WeightedTerm(Closed):
    weight: int = Field(ge=1, le=100)
    pod_affinity_term: _Term


class _Terms(Closed):
    required: tuple[_Term, ...] = Field(default=(), alias="requiredDuringSchedulingIgnoredDuringExecution")
    preferred: tuple[_WeightedTerm, ...] = Field(default=(), alias="preferredDuringSchedulingIgnoredDuringExecution")

    def resolve(self, namespace: str, *, attracts: bool) -> tuple[AffinityTerm, ...]:
        weighted = [(term, 0) for term in self.required]
        weighted += [(each.pod_affinity_term, each.weight) for each in self.preferred]
        return tuple(term.resolve(namespace, attracts=attracts, weight=weight) for term, weight in weighted)


class Affinity(Closed):
    node_affinity: NodeAffinityRules = NodeAffinityRules()
    pod_affinity: _Terms = _Terms()
    pod_anti_affinity: _Terms = _Terms()

    def terms(self, namespace: str) -> tuple[AffinityTerm, ...]:
        attracting = self.pod_affinity.resolve(namespace, attracts=True)
        return attracting + self.pod_anti_affinity.resolve(namespace, attracts=False)


class SpreadConstraint(Closed):
    max_skew: int = Field(ge=1, lt=2**31)
    topology_key: str = Field(min_length=1)
    when_unsatisfiable: Annotated[str, one_of("DoNotSchedule", "ScheduleAnyway")]
    label_selector: LabelSelector | None = None
    min_domains: int = Field(default=1, ge=1)
    node_affinity_policy: Annotated[str, one_of("Honor", "Ignore")] = "Honor"
    node_taints_policy: Annotated[str, one_of("Honor", "Ignore")] = "Ignore"
    match_label_keys: tuple[str, ...] = ()

    @property
    def required(self) -> bool:
        return self.when_unsatisfiable == "DoNotSchedule"

    def selector(self, own_labels: Labels) -> Selector:
        """The selector with `matchLabelKeys` in it, which API servers before 1.34 don't merge."""
        selector = selector_of(self.label_selector)
        if not self.match_label_keys:
            return selector
        return selector.also(Selector.of({key: own_labels[key] for key in self.match_label_keys if key in own_labels}))

"""The public plugin API. A plugin imports from here and from nowhere else in `scheduler`."""

from scheduler.cache.changes import ANY_CHANGE, Change
from scheduler.cache.columns import Ints, Mask
from scheduler.cache.domains import Domains, cluster_total
from scheduler.cache.node_matching import match_required_affinity, match_selector, match_term, match_tolerations
from scheduler.cache.pod_set import PodSet
from scheduler.cache.pod_table import PodFunction
from scheduler.cache.query_index import QueryIndex
from scheduler.cache.store import ObjectKey, Store
from scheduler.cache.tallies import Holding, Matching, Requested, Tally
from scheduler.cache.view import NodeFunction, NodeView
from scheduler.framework.functions import node_filter, node_score, plugin_class
from scheduler.framework.gangs import GangPlugin, GangTerms, PreemptionPlugin, Proposal, WaitingPlugin
from scheduler.framework.handle import Handle
from scheduler.framework.plugin import (
    Arguments,
    BindPlugin,
    FilterPlugin,
    PermitPlugin,
    Plugin,
    PostBindPlugin,
    PostFilterPlugin,
    PreBindPlugin,
    PreEnqueuePlugin,
    PreFilterPlugin,
    PreScorePlugin,
    QueueSortPlugin,
    ReservePlugin,
    ScorePlugin,
)
from scheduler.framework.results import (
    MAX_SCORE,
    SKIP,
    Diagnosis,
    OnlyNodes,
    Rejection,
    Remedy,
    Scores,
    Skip,
    scaled_to_max,
    unavailable,
)
from scheduler.framework.tracebacks import blame
from scheduler.framework.writer import ApiError, Event, Writer
from scheduler.model.kinds import NAMESPACE, POD, Kind, Subset
from scheduler.model.node import HOSTNAME, ZONE, Node
from scheduler.model.node_selectors import NodeAffinityRules, NodeExpression, NodeSelector, NodeSelectorTerm
from scheduler.model.pod import Pod
from scheduler.model.resources import (
    CPU,
    EPHEMERAL_STORAGE,
    MEMORY,
    PODS,
    Quantity,
    amounts,
    format_amount,
    is_extended,
)
from scheduler.model.schema import Closed, Json, Value, describe, nearest, one_of, qualified_name
from scheduler.model.selectors import LabelSelector, PodQuery, Selector, selector_of
from scheduler.model.taints import PREFER_NO_SCHEDULE, Taint, untolerated
from scheduler.model.topology import AffinityTerm, SpreadConstraint
from scheduler.model.volumes import VOLUME_USES, ClaimKey, Disk, disks_of

__all__ = [
    "ANY_CHANGE",
    "CPU",
    "EPHEMERAL_STORAGE",
    "HOSTNAME",
    "MAX_SCORE",
    "MEMORY",
    "NAMESPACE",
    "POD",
    "PODS",
    "PREFER_NO_SCHEDULE",
    "SKIP",
    "VOLUME_USES",
    "ZONE",
    "AffinityTerm",
    "ApiError",
    "Arguments",
    "BindPlugin",
    "Change",
    "ClaimKey",
    "Closed",
    "Diagnosis",
    "Disk",
    "Domains",
    "Event",
    "FilterPlugin",
    "GangPlugin",
    "GangTerms",
    "Handle",
    "Holding",
    "Ints",
    "Json",
    "Kind",
    "LabelSelector",
    "Mask",
    "Matching",
    "Node",
    "NodeAffinityRules",
    "NodeExpression",
    "NodeFunction",
    "NodeSelector",
    "NodeSelectorTerm",
    "NodeView",
    "ObjectKey",
    "OnlyNodes",
    "PermitPlugin",
    "Plugin",
    "Pod",
    "PodFunction",
    "PodQuery",
    "PodSet",
    "PostBindPlugin",
    "PostFilterPlugin",
    "PreBindPlugin",
    "PreEnqueuePlugin",
    "PreFilterPlugin",
    "PreScorePlugin",
    "PreemptionPlugin",
    "Proposal",
    "Quantity",
    "QueryIndex",
    "QueueSortPlugin",
    "Rejection",
    "Remedy",
    "Requested",
    "ReservePlugin",
    "ScorePlugin",
    "Scores",
    "Selector",
    "Skip",
    "SpreadConstraint",
    "Store",
    "Subset",
    "Taint",
    "Tally",
    "Value",
    "WaitingPlugin",
    "Writer",
    "amounts",
    "blame",
    "cluster_total",
    "describe",
    "disks_of",
    "format_amount",
    "is_extended",
    "match_required_affinity",
    "match_selector",
    "match_term",
    "match_tolerations",
    "nearest",
    "node_filter",
    "node_score",
    "one_of",
    "plugin_class",
    "qualified_name",
    "scaled_to_max",
    "selector_of",
    "unavailable",
    "untolerated",
]

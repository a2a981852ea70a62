"""A simulation's outcome, for people. The verdict comes last, where a terminal and a CI log leave the eye."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path

from rich.text import Text

from scheduler.cli.simulate_page import MAX_ROWS, Cell, Page, counted
from scheduler.framework import CPU, MEMORY, PODS, format_amount
from scheduler.offline.results import NodeLoad, Outcome, Pending, Placed, Run

_BAR_CELLS = 20
# What preemption says of most pods that are Pending, and adds nothing to their reasons.
_PREEMPTION = " preemption: 0/"


def show_outcome(outcome: Outcome, *, wide: bool, report: Path | None) -> None:
    page, first = Page(wide=wide), outcome.runs[0]
    states = Counter(node.state for node in first.nodes)
    changed = ", ".join(f"{states[state]:,} {state}" for state in ("added", "drained") if states[state])
    nodes = counted(len(first.nodes), "node") + (f" ({changed})" if changed else "")
    page.line(f"{nodes}, {counted(first.already_bound, 'pod')} already bound.")
    if len(outcome.runs) == 1:
        _show_run(page, first)
    else:
        _show_comparison(page, *outcome.runs)
    page.notes(outcome.notes)
    page.line()
    for run in outcome.runs:
        _show_verdict(page, run, f"{run.config}: " if len(outcome.runs) > 1 else "")
    if report:
        page.line(f"The report is in {report}.")


def _show_run(page: Page, run: Run) -> None:
    if page.wide:
        rows = [[each.pod, each.node, each.moved_from] for each in run.placed]
        page.table("Placed", ["Pod", "Node", "Moved from" if any(row[2] for row in rows) else ""], rows)
    else:
        on_nodes: dict[str, Counter[str]] = defaultdict(Counter)
        for each in run.placed:
            on_nodes[_group_of(each)][each.node] += 1
        rows = [
            [
                group,
                f"{nodes.total():,}",
                page.some(f"{name} ({n})" if n > 1 else name for name, n in sorted(nodes.items())),
            ]
            for group, nodes in on_nodes.items()
        ]
        page.table("Placed", ["Workload", ">Pods", "Nodes"], rows, prose=True)
    page.victims("Preempted, and scheduled again", run.preempted, with_preemptor=True)
    _show_utilisation(page, run)
    _show_pending(page, run, "Pending")


def _group_of(pod: Placed | Pending) -> str:
    namespace, _, name = pod.pod.partition("/")
    return (pod.workload or f"pod/{name}") + ("" if namespace == "default" else f" -n {namespace}")


def _show_pending(page: Page, run: Run, title: str) -> None:
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    for each in run.pending:
        message = each.message if page.wide else each.message.partition(_PREEMPTION)[0]
        groups[_group_of(each), message].append(each.pod.partition("/")[2])
    rows = [
        [group, page.some(pods, 2) if len(pods) < 2 or page.wide else f"{pods[0]} +{len(pods) - 1:,}", message]
        for (group, message), pods in groups.items()
    ]
    page.table(title, ["Workload", "Pods", "Why"], rows, prose=True)


def _show_utilisation(page: Page, run: Run) -> None:
    shown = [
        each for each in run.utilisation if each.requested or each.resource in (CPU, MEMORY) or "/" in each.resource
    ]
    had_pods = any(each.requested_before for each in shown)
    rows: list[list[Cell]] = [
        [
            each.resource,
            " of ".join(_amount(each.resource, n) for n in (each.requested, each.allocatable)),
            *([_percent(each.requested_before, each.allocatable_before)] * had_pods),
            _percent(each.requested, each.allocatable),
            _bar(each.requested, each.allocatable) if page.can_draw_bars else "",
        ]
        for each in shown
    ]
    page.table(
        "Utilisation", ["Resource", ">Requested", *([">Before", ">After"] if had_pods else [">Share"]), ""], rows
    )
    if page.wide or len(run.nodes) <= MAX_ROWS:
        resources = [each.resource for each in shown if each.resource != PODS]
        rows = [
            [_name(node), *(_share(node, name) for name in resources), f"{node.requested.get(PODS, 0)}"]
            for node in run.nodes
        ]
        page.table("Nodes", ["Node", *(f">{name}" for name in resources), ">pods"], rows)


def _amount(resource: str, amount: int) -> str:
    return re.sub(r"^\d+", lambda digits: f"{int(digits[0]):,}", format_amount(resource, amount, exact=False))


def _name(node: NodeLoad) -> str:
    return f"{node.name} ({node.state})" if node.state else node.name


def _share(node: NodeLoad, resource: str) -> str:
    return _percent(node.requested.get(resource, 0), node.allocatable.get(resource, 0))


def _percent(part: int, whole: int) -> str:
    """Rounded down, so that 100% means full."""
    return f"{100 * part // whole}%" if whole else "-"


def _bar(part: int, whole: int) -> Text:
    filled = min(round(_BAR_CELLS * part / whole), _BAR_CELLS) if whole else 0
    return Text.assemble(("█" * filled, "cyan"), ("░" * (_BAR_CELLS - filled), "dim"))


def _show_comparison(page: Page, first: Run, second: Run) -> None:
    def fullest(resource: str) -> Callable[[Run], str]:
        def measure(run: Run) -> str:
            nodes = [node for node in run.nodes if resource in node.allocatable]
            return _share(max(nodes, key=lambda node: node.requested[resource] / node.allocatable[resource]), resource)

        return measure

    measures: dict[str, Callable[[Run], str]] = {
        "Placed": lambda run: f"{len(_without_copies(run)):,}",
        "Pending": lambda run: f"{len(run.pending):,}",
        "Preempted": lambda run: f"{len(run.preempted):,}",
        "Nodes in use": lambda run: f"{run.nodes_in_use:,}",
    }
    if first.fill:
        measures["Copies that fit"] = lambda run: f"{run.fill.copies if run.fill else 0:,}"
    rows = [[name, measure(first), measure(second)] for name, measure in measures.items()]
    for ours, theirs in zip(first.utilisation, second.utilisation, strict=True):
        if ours.resource != PODS and (ours.requested or theirs.requested):
            rows.append([f"{ours.resource} requested", *(_percent(e.requested, e.allocatable) for e in (ours, theirs))])
            rows.append([f"{ours.resource} on the fullest node", *map(fullest(ours.resource), (first, second))])
    page.table("Comparison", ["", f">{first.config}", f">{second.config}"], rows)

    ours_, theirs_ = (
        {p.pod: p.node for p in _without_copies(run)} | {p.pod: "Pending" for p in run.pending}
        for run in (first, second)
    )
    moved = [
        [pod, ours_.get(pod, "-"), theirs_.get(pod, "-")]
        for pod in ours_ | theirs_
        if ours_.get(pod) != theirs_.get(pod)
    ]
    moved.sort(key=lambda row: "Pending" not in row)
    page.table(f"{counted(len(moved), 'pod')} placed differently", ["Pod", first.config, second.config], moved)
    for run in (first, second):
        page.victims(f"Preempted with {run.config}", run.preempted, with_preemptor=True)
        _show_pending(page, run, f"Pending with {run.config}")


def _without_copies(run: Run) -> list[Placed]:
    return [each for each in run.placed if not run.fill or each.workload != run.fill.workload]


def _show_verdict(page: Page, run: Run, prefix: str) -> None:
    placed = len(_without_copies(run))
    figures = f"{counted(placed, 'pod')} placed" + (f", {len(run.preempted):,} preempted" if run.preempted else "")
    if run.fits:
        page.line(prefix, ("Everything fits", "bold green"), f": {figures}.")
    elif not run.pending:
        page.line(prefix, (f"Manifests overfill {counted(len(run.overfilled), 'node')}", "bold red"), f"; {figures}.")
    else:
        stays = f"{counted(len(run.pending), 'pod')} {'stays' if len(run.pending) == 1 else 'stay'} Pending"
        page.line(prefix, (stays, "bold red"), f"; {figures}.")
    if run.fill:
        copies = f"{run.fill.copies:,} {'copy' if run.fill.copies == 1 else 'copies'}"
        page.line(prefix, "There is room for ", (copies, "bold"), f" of {run.fill.workload.removesuffix(' (fill)')}.")
        page.line((f"Then: {run.fill.stopped_by}", "dim"), indent=2)

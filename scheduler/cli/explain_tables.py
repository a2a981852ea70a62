"""An explanation, for people."""

from scheduler.cli.simulate_page import Page, counted
from scheduler.framework import format_amount
from scheduler.offline.explain import FITS, PREEMPTS
from scheduler.offline.results import Explanation, Reason

_PREEMPTION = " preemption: "


def show_explanation(found: Explanation, *, wide: bool) -> None:
    page = Page(wide=wide)
    message, _, preemption = found.message.partition(_PREEMPTION)
    _show_verdict(page, found, message)
    _show_scores(page, found)
    groups = [
        [f"{len(each.nodes):,}", page.some(each.nodes, 3), "\n".join(map(_short, each.reasons))]
        for each in found.groups
    ]
    page.table("Nodes that refuse it", [">Count", "Nodes", "Every reason"], groups, prose=True)
    if not found.feasible_count or wide:
        misses = [[each.node, "\n".join(map(_figures, each.reasons))] for each in found.nearest_misses]
        page.table("Nearest misses", ["Node", "What is in the way"], misses, prose=True)
    page.victims("Preemption would evict", found.victims, with_preemptor=False)
    if preemption:
        page.heading("Preemption")
        page.line(preemption[:1].upper() + preemption[1:], indent=2)
    if found.verdict != FITS:
        _show_suggestions(page, found)
    page.notes(found.notes)


def _show_verdict(page: Page, found: Explanation, message: str) -> None:
    subject = f"{found.pod} is bound to {found.bound_to}. Scheduled again, it " if found.bound_to else f"{found.pod} "
    room = f"{found.feasible_count:,} of {counted(found.node_count, 'node')}"
    if found.verdict == FITS:
        page.line(subject, (f"fits on {room}", "bold green"), f", and would go to {found.node}.")
    elif found.verdict == PREEMPTS:
        verdict = f"fits by preempting {counted(len(found.victims), 'pod')}"
        page.line(subject, (verdict, "bold yellow"), f", and would go to {found.node}.")
    elif found.feasible_count or not message.startswith("0/"):
        page.line(subject, ("stays Pending", "bold red"), f": {message}")
    else:
        page.line(subject, ("stays Pending", "bold red"), f": it fits on {room}.")
    asks = ", ".join(f"{format_amount(name, amount)} {name}" for name, amount in found.requests.items()) or "nothing"
    page.line((f"It requests {asks}, at priority {found.priority}. Judged by the profile {found.profile}.", "dim"))
    if found.reported and found.verdict == FITS:
        page.line((f"Its scheduler last said: {found.reported}", "dim"))


def _show_scores(page: Page, found: Explanation) -> None:
    """Plugins down and nodes across where they fit, since there are more plugins than a terminal has room for."""
    best = found.best_nodes
    if not best:
        return
    plugins = list(best[0].scores)
    if max(map(len, plugins), default=0) + sum(max(len(each.node), 4) + 2 for each in best) + 2 <= page.width:
        rows = [[plugin, *(f"{each.scores[plugin]}" for each in best)] for plugin in plugins]
        rows.append(["Total", *(f"{each.total}" for each in best)])
        page.table("Best nodes", ["Weighted score", *(f">{each.node}" for each in best)], rows)
    else:
        rows = [[each.node, f"{each.total}", ", ".join(f"{p}={n}" for p, n in each.scores.items())] for each in best]
        page.table("Best nodes", ["Node", ">Total", "Weighted scores"], rows, prose=True)


def _show_suggestions(page: Page, found: Explanation) -> None:
    if not found.suggestions:
        page.heading("No single change that was tried lets it fit" + (" without evicting." if found.victims else "."))
        return
    page.heading(f"Any one of these lets it fit{' without preemption' if found.victims else ''} (each was tried)")
    for each in found.suggestions:
        page.bullet(
            each.change, ("" if each.kind == "Node" or each.body is None else f" (it goes to {each.lands_on})", "dim")
        )


def _short(reason: str) -> str:
    return reason.removeprefix("node(s) ").replace("were unschedulable", "unschedulable (cordoned)")


def _figures(reason: Reason) -> str:
    return reason.detail or _short(reason.reason)

"""A workload's runs as a table: a column for each contender, medians over the rounds.

A run is a dict, as in `--output`: a Result's fields, with its workload's name and size, its contender and its round.
"""

from statistics import median

from rich.table import Table

BASELINE = "kube-scheduler"
# Field: (label, format)
FIGURES = {
    "pods_per_second": ("Pods/s", ",.0f"),
    "first_bind_seconds": ("Start to first bind, s", ".1f"),
    "last_bind_seconds": ("Start to last bind, s", ".1f"),
    "last_event_seconds": ("Start to last Event, s", ".1f"),
    "events": ("Events written", ",.0f"),
    "median_wait_millis": ("Create to bound, p50, ms", ",.1f"),
    "p99_wait_millis": ("Create to bound, p99, ms", ",.1f"),
    "worst_wait_millis": ("Create to bound, worst, ms", ",.1f"),
    "cpu_millis_per_pod": ("CPU per pod, ms", ".2f"),
    "draining_cpu_millis_per_pod": ("  from the first bind on", ".2f"),
    "decision_cpu_millis": ("CPU per decision, ms", ".3f"),
    "peak_mebibytes": ("Peak memory, MiB", ",.0f"),
    "unbound": ("Pods left without room", ",.0f"),
    "victims": ("Victims", ",.0f"),
    "intruders": ("Urgent pods that arrived", ",.0f"),
    "intruders_bound_meanwhile": ("  and were bound meanwhile", ",.0f"),
    "percent_of_calm_rate": ("Pods/s, % of that without them", ".0f"),
}


def table(runs):
    about = runs[0]
    contenders = list(dict.fromkeys(run["contender"] for run in runs))
    rounds = len(runs) // len(contenders)
    counts = ", ".join(f"{about[part]:,} {part}" for part in ("nodes", "running", "stuck", "pending") if about[part])
    caption = f"Median (range) of {rounds} rounds" * (rounds > 1)
    shown = Table("", title=f"{about['workload']}: {counts}", title_justify="left", caption=caption)
    for contender in contenders:
        shown.add_column(contender, justify="right")

    def add_row(label, values, spec, **options):
        cells = [summary(values(contender), spec) for contender in contenders]
        if set(cells) != {"-"}:
            shown.add_row(label, *cells, **options)

    for field, (label, style) in FIGURES.items():
        add_row(label, lambda contender, field=field: figures(runs, contender, field), style)
    for field in about["compared"]:
        label = f"{FIGURES[field][0]}: times better than {BASELINE}"
        add_row(label, lambda contender, field=field: ratios(runs, contender, field), ".2f", style="bold")
    add_row("Pods/s: share of bare's", lambda contender: ratios(runs, contender, "pods_per_second", "bare"), ".0%")
    shown.add_row("Placements", *(_verdict(runs, contender) for contender in contenders))
    return shown


def figures(runs, contender, field):
    return [run[field] for run in runs if run["contender"] == contender and run[field] is not None]


def ratios(runs, contender, field, baseline=BASELINE):
    """Above 1 where the contender does better. The machine's speed drifts, so each is taken within one round."""
    ours, theirs = (
        {run["round"]: run[field] for run in runs if run["contender"] == name and run[field]}
        for name in (contender, baseline)
    )
    power = 1 if field == "pods_per_second" else -1
    return [(ours[each] / theirs[each]) ** power for each in ours.keys() & theirs.keys()]


def summary(values, style):
    if not values:
        return "-"
    low, middle, high = (format(pick(values), style) for pick in (min, median, max))
    return middle if low == high else f"{middle} ({low}-{high})"


def _verdict(runs, contender):
    if not (judged := figures(runs, contender, "violations")):
        return "not judged"
    return "[red]INVALID" if any(judged) else "[green]valid"

"""A workload's results as a table: a column for each contender, medians over the rounds."""

from statistics import median

from rich.table import Table

BASELINE = "kube-scheduler"
ROWS = [
    ("Pods/s, first to last bind", "pods_per_second", ",.0f"),
    ("Start to first bind, s", "first_bind_seconds", ".1f"),
    ("Start to last bind, s", "last_bind_seconds", ".1f"),
    ("Start to last Event, s", "last_event_seconds", ".1f"),
    ("Events written", "events", ",.0f"),
    ("CPU per pod, ms", "cpu_millis_per_pod", ".2f"),
    ("  from the first bind on", "draining_cpu_millis_per_pod", ".2f"),
    ("Peak memory, MiB", "peak_mebibytes", ",.0f"),
    ("Pods left without room", "unbound", ",.0f"),
    ("Victims", "victims", ",.0f"),
    ("Preemptors that arrived", "intruders", ",.0f"),
    ("  and were bound meanwhile", "intruders_bound_meanwhile", ",.0f"),
    ("Pods/s, % of that without them", "percent_of_calm_rate", ".0f"),
]


def table(name, workload, results):
    """`results` maps each contender to its Result of every round."""
    size = workload.size
    title = f"{name}: {size.nodes:,} nodes, {size.running:,} running, {size.pending:,} pending"
    rounds = len(next(iter(results.values())))
    shown = Table("", title=title, title_justify="left", caption=f"Median (range) of {rounds} rounds" * (rounds > 1))
    for contender in results:
        shown.add_column(contender, justify="right")
    for label, field, style in ROWS:
        cells = [_cell([getattr(run, field) for run in runs], style) for runs in results.values()]
        if set(cells) != {"-"}:
            shown.add_row(label, *cells)
    if BASELINE in results:
        # Where every pod preempts, much of the work comes before the first bind.
        label, speed = ("Times sooner than", _finishing) if workload.victims_per_pod else ("Pods/s against", _binding)
        # The machine's speed drifts, so each ratio is taken within one round.
        ratios = [
            [speed(run) / speed(base) for run, base in zip(runs, results[BASELINE], strict=True)]
            for runs in results.values()
        ]
        shown.add_row(f"{label} {BASELINE}", *(_cell(each, ".2f") for each in ratios), style="bold")
    shown.add_row("Placements", *map(_verdict, results.values()))
    return shown


def _binding(run):
    return run.pods_per_second


def _finishing(run):
    return 1 / run.last_bind_seconds


def _cell(values, style):
    if None in values:
        return "-"
    low, middle, high = (format(pick(values), style) for pick in (min, median, max))
    return middle if low == high else f"{middle} ({low}-{high})"


def _verdict(runs):
    if runs[0].violations is None:
        return "not judged"
    return "[red]INVALID" if any(run.violations for run in runs) else "[green]valid"

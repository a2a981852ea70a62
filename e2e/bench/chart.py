"""The `make chart` command: the benchmark's JSON as Markdown table rows and an SVG bar chart."""

import json
import math
from collections import defaultdict
from html import escape
from pathlib import Path
from statistics import median
from typing import Annotated

import typer

from e2e.bench.report import BASELINE, FIGURES, figures, ratios, summary

# In pixels. A bar's length is the logarithm of its ratio, so that 2 and 50 fit one chart.
WIDTH, LABELS, MARGIN, TOP, ROW = 760, 350, 50, 48, 20
# Each has a contrast of about 4 to 1 against both white and near-black.
TEXT, BETTER, WORSE = "#747c86", "#2f7bdb", "#cf5a1e"


def read(paths):
    """The runs of each workload and size. The rounds of several files add up."""
    groups = defaultdict(list)
    for path in paths:
        try:
            for run in json.loads(path.read_text()):
                if run["violations"]:
                    raise SystemExit(f"{path}: {run['contender']}'s placements in {run['workload']} were invalid")
                about = tuple(run[part] for part in ("workload", "nodes", "running", "pending", "objects"))
                groups[about].append(run | {"round": (path, run["round"])})
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise SystemExit(f"{path}: not a file from `make bench --output`: {error!r}") from None
    return groups


def comparisons(groups):
    """Yields (runs, field, baseline) wherever Berth and a baseline were measured side by side."""
    for runs in groups.values():
        wanted = [*((field, BASELINE) for field in runs[0]["compared"]), ("pods_per_second", "bare")]
        yield from ((runs, field, baseline) for field, baseline in wanted if ratios(runs, "berth", field, baseline))


def markdown(compared):
    yield f"| Workload | Nodes | Running, pending | Measure | Berth | {BASELINE} | Times better | Rounds |"
    yield "|---" * 8 + "|"
    for runs, field, baseline in compared:
        about, (label, style), each = runs[0], FIGURES[field], ratios(runs, "berth", field, baseline)
        ours, theirs = (format(median(figures(runs, name, field)), style) for name in ("berth", baseline))
        if baseline != BASELINE:
            label, theirs = f"{label}, against binding calls alone", f"({theirs})"
        size = f"{about['nodes']:,} | {about['running']:,}, {about['pending']:,}"
        yield f"| `{about['workload']}` | {size} | {label} | {ours} | {theirs} | {summary(each, '.2f')} | {len(each)} |"


def svg(bars):
    """`bars` are (label, ratio) pairs."""
    low = math.floor(math.log2(min(1, *(ratio for _, ratio in bars))))
    high = math.ceil(math.log2(max(2, *(ratio for _, ratio in bars))))
    height = TOP + ROW * len(bars) + 4

    def x(ratio):
        return round(LABELS + (WIDTH - LABELS - MARGIN) * (math.log2(ratio) - low) / (high - low), 1)

    def text(words, left, baseline, anchor):
        return f'<text x="{left}" y="{baseline}" text-anchor="{anchor}">{escape(words)}</text>'

    title = f"How many times better Berth does than {BASELINE} (logarithmic scale)"
    parts = [f"<title>{title}</title>", text(title, WIDTH / 2, 16, "middle")]
    for tick in (2**power for power in range(low, high + 1)):
        parts.append(f'<path d="M{x(tick)} {TOP - 4}V{height}" stroke="{TEXT}" opacity="{1 if tick == 1 else 0.25}"/>')
        parts.append(text(f"{tick:g}x", x(tick), TOP - 9, "middle"))
    for row, (label, ratio) in enumerate(bars):
        middle, colour = TOP + ROW * row + ROW // 2, BETTER if ratio >= 1 else WORSE
        parts.append(text(label, LABELS - 10, middle + 4, "end"))
        parts.append(f'<path d="M{x(1)} {middle}H{x(ratio)}" stroke="{colour}" stroke-width="{ROW - 6}"/>')
        parts.append(text(f"{ratio:.{1 if ratio >= 2 else 2}f}", x(max(ratio, 1)) + 5, middle + 4, "start"))
    style = f'font-family="sans-serif" font-size="13" fill="{TEXT}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" viewBox="0 0 {WIDTH} {height}" {style}>'
    return "\n".join([opening, *parts, "</svg>\n"])


def main(
    files: Annotated[list[Path], typer.Argument(help="Written by the benchmark's --output.")],
    output: Annotated[Path, typer.Option(dir_okay=False, help="The chart.")] = Path("docs/performance.svg"),
):
    """Print the benchmark's figures as a Markdown table, and draw Berth's ratios to kube-scheduler."""
    compared = list(comparisons(read(files)))
    bars = [
        (f"{runs[0]['workload']}: {FIGURES[field][0]}", median(ratios(runs, "berth", field)))
        for runs, field, baseline in compared
        if baseline == BASELINE
    ]
    if not bars:
        raise SystemExit(f"No round in these files has both berth and {BASELINE}.")
    print("\n".join(markdown(compared)))
    output.write_text(svg(bars))


if __name__ == "__main__":
    typer.run(main)

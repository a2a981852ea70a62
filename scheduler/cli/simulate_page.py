"""Headings, tables and notes for a terminal. Whatever passes through here is text: never markup, never an escape."""

import os
import sys
from collections.abc import Iterable, Sequence
from io import TextIOWrapper

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from scheduler.cli.options import printable
from scheduler.offline.results import Victim

MAX_ROWS = 15
# For a file or a CI log, where a wrapped line only gets in the way of grep.
PIPE_WIDTH = 160
# Below this width, a table's last column goes under the others.
NARROW = 72

Cell = str | Text


class Page:
    def __init__(self, *, wide: bool) -> None:
        self.wide = wide
        if isinstance(sys.stdout, TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        self._console = Console(highlight=False, markup=False, emoji=False)
        if not self._console.is_terminal and "COLUMNS" not in os.environ:
            self._console.width = PIPE_WIDTH

    @property
    def width(self) -> int:
        return self._console.width

    @property
    def can_draw_bars(self) -> bool:
        return self.width >= 80 and not self._console.options.ascii_only

    def line(self, *parts: str | tuple[str, str], indent: int = 0) -> None:
        """Each part is a text, or a text and its style."""
        self._print(_assembled(parts), indent)

    def heading(self, title: str) -> None:
        self._console.print()
        self.line((title, "bold"))

    def table(self, title: str, columns: Sequence[str], rows: Sequence[Sequence[Cell]], *, prose: bool = False) -> None:
        """A column whose name starts with > is aligned right. `prose` says that the last one holds sentences."""
        if not rows:
            return
        self.heading(title)
        shown = [list(map(_text, row)) for row in (rows if self.wide else rows[:MAX_ROWS])]
        if prose and self.width < NARROW:
            for *first, last in shown:
                self._print(Text("  ").join(first), 2)
                self._print(last, 6)
        else:
            table = Table(box=None, pad_edge=False, header_style="dim")
            for index, column in enumerate(columns):
                name = printable(column.removeprefix(">"))
                # Names stay whole, for copying, as long as they leave the rest of the row some room.
                whole = max(row[index].cell_len for row in shown) <= self.width // 3 and not (
                    prose and column is columns[-1]
                )
                table.add_column(
                    Text(name),
                    justify="right" if column[:1] == ">" else "left",
                    overflow="fold",
                    no_wrap=whole and len(name) < 12,
                )
            for row in shown:
                table.add_row(*row)
            self._print(table, 2)
        if len(shown) < len(rows):
            self.line((f"and {len(rows) - len(shown):,} more rows, which -o wide shows", "dim"), indent=2)

    def bullet(self, *parts: str | tuple[str, str]) -> None:
        row = Table.grid(padding=(0, 1))
        row.add_column()
        row.add_column(overflow="fold")
        row.add_row("-", _assembled(parts))
        self._print(row, 2)

    def victims(self, title: str, victims: Sequence[Victim], *, with_preemptor: bool) -> None:
        def budgets(victim: Victim) -> Text:
            uses = (
                f"{each.name} ({f'allows {each.allowed}' if each.allowed else 'allows none'})"
                for each in victim.budgets
            )
            return Text(printable(", ".join(uses) or "none"), "red" if victim.warnings else "")

        rows: list[list[Cell]] = [
            [each.pod, each.node, f"{each.priority}", *([each.preempted_by] * with_preemptor), budgets(each)]
            for each in victims
        ]
        self.table(title, ["Pod", "Node", ">Priority", *(["For"] * with_preemptor), "Budgets"], rows)
        for warning in dict.fromkeys(warning for each in victims for warning in each.warnings):
            self.line((warning, "red"), indent=2)

    def notes(self, notes: Sequence[str]) -> None:
        if notes:
            self.heading("Notes")
        for note in notes if self.wide else notes[:MAX_ROWS]:
            self.line((note, "yellow"), indent=2)
        if len(notes) > MAX_ROWS and not self.wide:
            self.line((f"and {len(notes) - MAX_ROWS:,} more, which -o wide shows", "dim"), indent=2)

    def some(self, names: Iterable[str], most: int = 4) -> str:
        every = list(names)
        if self.wide or len(every) <= most:
            return ", ".join(every)
        return f"{', '.join(every[: most - 1])} and {len(every) - most + 1:,} more"

    def _print(self, content: RenderableType, indent: int) -> None:
        """Without the spaces that Rich pads lines with."""
        for segments in self._console.render_lines(Padding(content, (0, 0, 0, indent)), pad=False):
            line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
            line.rstrip()
            self._console.print(line, soft_wrap=True)


def _assembled(parts: Iterable[str | tuple[str, str]]) -> Text:
    styled = ((part, "") if isinstance(part, str) else part for part in parts)
    return Text.assemble(*((printable(text), style) for text, style in styled))


def _text(cell: Cell) -> Text:
    return cell if isinstance(cell, Text) else Text(printable(cell))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"

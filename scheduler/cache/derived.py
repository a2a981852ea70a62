"""What has been worked out from the node objects alone. It is kept until any of them changes."""

from collections.abc import Hashable
from typing import Any

from scheduler.cache.columns import Ints, Mask, read_only

# Each takes up to 8 bytes a node.
MAX_KEPT = 192

Results = dict[Hashable, Any]


class Derived:
    """Results for the whole cluster, and within them for each part of it that filters have left more than once."""

    def __init__(self) -> None:
        self.whole: Results = {}
        self._kept = 0

    def clear(self) -> None:
        self.whole = {}
        self._kept = 0

    def keep(self, results: Results, key: Hashable, value: Any) -> None:
        self._kept += 1
        if self._kept > MAX_KEPT:
            self.clear()
        results[key] = value

    def part(self, results: Results | None, rows: Ints | None, mask: Mask) -> tuple[Ints, Results | None]:
        """The rows that a mask leaves of some (None: all), and the place for their results if they have one."""
        key = b"" if results is None else mask.tobytes()
        if results is not None and (known := results.get(key)):
            return known  # type: ignore[no-any-return]
        part: tuple[Ints, Results | None] = mask.nonzero()[0] if rows is None else rows[mask], None
        if results is not None:
            if key in results:
                part = read_only(part[0]), {}
            self.keep(results, key, None if part[1] is None else part)
        return part

"""The two kinds of column that the cache is made of: sums, and values as integer codes."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
H = TypeVar("H", bound=Hashable)
A = TypeVar("A", bound=NDArray[Any])

_MAX_SUM = 2**62


def read_only(array: A) -> A:
    alias = array.view()
    alias.flags.writeable = False
    return alias


def highest(array: NDArray[Any]) -> int:
    """Takes half the time of `max`."""
    return array.item(array.argmax())  # type: ignore[no-any-return]


def with_room_for(array: A, index: int) -> A:
    """The array, or a longer copy padded with zeros."""
    return array if index < len(array) else np.pad(array, (0, index + 64))  # type: ignore[return-value]


class Sums:
    """A sum for each row.

    Most sums are zero on most rows, so the truth is a dict of exact integers, and an array is kept only while it
    would not be much larger. The array saturates; the dict doesn't, so subtracting undoes any addition.
    """

    __slots__ = ("_alias", "_array", "by_row")

    def __init__(self) -> None:
        self.by_row: dict[int, int] = {}
        self._array: Ints | None = None
        self._alias: Ints | None = None  # the last answer of `array`, which follows `_array`

    def add(self, row: int, amount: int) -> None:
        total = self.by_row[row] = self.by_row.get(row, 0) + amount
        if not total:
            del self.by_row[row]
        if self._array is not None:
            if row >= len(self._array):
                self._array, self._alias = with_room_for(self._array, row), None
            self._array[row] = total if total < _MAX_SUM else _MAX_SUM

    def array(self, size: int) -> Ints:
        if self._alias is not None and len(self._alias) == size:
            return self._alias
        if self._array is None:
            array = np.zeros(size, np.int64)
            array[list(self.by_row)] = [total if total < _MAX_SUM else _MAX_SUM for total in self.by_row.values()]
            if len(self.by_row) * 32 < size:
                return read_only(array)
            self._array = array
        self._array = with_room_for(self._array, size - 1)
        self._alias = read_only(self._array[:size])
        return self._alias

    def at(self, rows: Ints, size: int) -> Ints:
        if self._alias is not None and len(self._alias) == size:
            return self._alias[rows]
        if self._array is None and len(rows) <= 8:
            return np.array([min(self.by_row.get(row, 0), _MAX_SUM) for row in rows.tolist()], np.int64)
        return self.array(size)[rows]


_NO_SUMS = Sums()


class Ledger(Generic[H]):
    """Sums by key. A key is forgotten when its last row returns to zero."""

    def __init__(self) -> None:
        self.sums: dict[H, Sums] = {}

    def __getitem__(self, key: H) -> Sums:
        return self.sums.get(key, _NO_SUMS)

    def post(self, row: int, amounts: Mapping[H, int], sign: int) -> None:
        for key, amount in amounts.items():
            sums = self.sums.get(key)
            if sums is None:
                sums = self.sums[key] = Sums()
            sums.add(row, sign * amount)
            if not sums.by_row:
                del self.sums[key]


class Codes(Generic[H]):
    """A value for each row, as a small integer that rows with equal values share. Code 0 is the `absent` value."""

    def __init__(self, absent: H, values: Iterable[H] = ()) -> None:
        self.values: list[H] = [absent]
        self.code_of: dict[H, int] = {absent: 0}
        self._users = [0]
        self._free: list[int] = []
        self._array: Ints = np.zeros(64, np.int64)
        for row, value in enumerate(values):
            self.set(row, value)

    def array(self, size: int) -> Ints:
        return read_only(self._array[:size])

    def set(self, row: int, value: H) -> None:
        self._array = with_room_for(self._array, row)
        if old := int(self._array[row]):
            self._users[old] -= 1
            if not self._users[old]:
                del self.code_of[self.values[old]]
                self.values[old] = self.values[0]
                self._free.append(old)
        code = self.code_of.get(value)
        if code is None:
            if not self._free:
                self._free.append(len(self.values))
                self.values.append(value)
                self._users.append(0)
            code = self.code_of[value] = self._free.pop()
            self.values[code] = value
        self._users[code] += 1
        self._array[row] = code

    def apply(self, function: Callable[[H], int], codes: Ints) -> Ints:
        """The function's result for each of the codes, in as few calls as there are codes or distinct values."""
        if len(codes) < len(self.values):
            return np.array([function(self.values[code]) for code in codes.tolist()], np.int64)
        return np.array([function(value) for value in self.values], np.int64)[codes]

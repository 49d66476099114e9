"""The keys of a fleet's machines, and their slots: the indices of those machines in the fleet's arrays."""

import copy
from collections.abc import Collection, Hashable, Mapping
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from statewise.errors import InputError
from statewise.names import quoted

Keys: TypeAlias = Collection[Hashable] | ArrayLike


class SlotAssignment(NamedTuple):
    """The slots of some keys, including those that new keys would get."""

    keys: list[Any]
    slots: np.ndarray  # of each key; read-only
    new: dict[Hashable, int]

    @property
    def new_slots(self) -> np.ndarray:
        """Those of the keys that the fleet does not have yet."""
        return np.fromiter(self.new.values(), np.int64, len(self.new))

    def require_rows(self, rows: int) -> None:
        """Refuse any other number of rows than of keys."""
        if rows != len(self.keys):
            raise InputError(f"there are {rows:,} rows and {len(self.keys):,} keys; each row needs one")


class Keyed:
    """The base of every fleet. A call finds slots for its keys, does its work, and only then adds the new keys."""

    keys_: list[Hashable]  # of each slot; None where a machine was forgotten
    _slots: dict[Hashable, bytes]
    _free: list[int]  # the slots of forgotten machines, lowest last
    _last: SlotAssignment  # of the last call, as a fleet often reports in the same order

    def __len__(self) -> int:
        return len(self._slots)

    def __contains__(self, key: Hashable) -> bool:
        return key in self._slots

    def __setstate__(self, state: dict[str, Any]) -> None:
        """joblib hands large arrays to its workers read-only, and a fleet writes to its own."""
        vars(self).update(copy.deepcopy(state))

    def forget(self, keys: Keys) -> None:
        """Drop some machines. One that reports again begins a new sequence.

        Parameters
        ----------
        keys : list or array
            The machines to drop.
        """
        assignment = self._assign_slots(keys)
        if assignment.new:
            raise InputError(f"the fleet has no machine {quoted(next(iter(assignment.new)))}")
        slots = np.unique(assignment.slots)
        self._clear_slots(slots)
        for slot in slots.tolist():
            del self._slots[self.keys_[slot]]
            self.keys_[slot] = None
        self._free, self._last = sorted(self._free + slots.tolist(), reverse=True), _NOBODY

    def _clear_slots(self, slots: np.ndarray) -> None:
        """For a fleet that clears a slot when it is left, and not when it is taken."""

    def _index(self, keys: list[Hashable], room: int) -> None:
        """Take on the keys of a fleet whose arrays have `room` slots."""
        self.keys_, self._last = list(keys), _NOBODY
        self._slots = {key: _packed(slot) for slot, key in enumerate(keys) if key is not None}
        self._free = [slot for slot, key in enumerate(keys) if key is None][::-1]
        if not len(self._slots) + len(self._free) == len(keys) <= room:
            raise InputError("the fleet's keys do not match its machines")

    def _assign_slots(self, given: Keys) -> SlotAssignment:
        keys = _listed(given)
        try:
            if keys == self._last.keys:
                return self._last
            try:
                return SlotAssignment(keys, _looked_up(self._slots, keys), {})
            except KeyError:
                unknown = [key for key in dict.fromkeys(keys) if key not in self._slots]
            is_blank = any(key is None or key != key for key in unknown)
        except (TypeError, ValueError):
            raise InputError("a machine's key must be a string, a number or a tuple of them") from None
        if is_blank:
            raise InputError("a row has no key, so its machine is unknown")
        free = [*self._free[: -len(unknown) - 1 : -1], *range(len(self.keys_), len(self.keys_) + len(unknown))]
        new = dict(zip(unknown, free, strict=False))
        return SlotAssignment(
            keys, _looked_up({key: self._slots.get(key) or _packed(new[key]) for key in keys}, keys), new
        )

    def _add_keys(self, assignment: SlotAssignment) -> None:
        for key, slot in assignment.new.items():
            if slot < len(self.keys_):
                self.keys_[self._free.pop()] = key
            else:
                self.keys_.append(key)
            self._slots[key] = _packed(slot)
        if assignment is not self._last:
            self._last = SlotAssignment(list(assignment.keys), assignment.slots, {})


_NOBODY = SlotAssignment([], np.empty(0, np.int64), {})


def _listed(keys: Any) -> list[Any]:
    if isinstance(keys, str | bytes | Mapping | set) or not hasattr(keys, "__len__"):
        raise InputError(f"keys must be a list with one key for each row, not {quoted(keys)}")
    if len(shape := getattr(keys, "shape", (0,))) != 1:
        raise InputError(f"keys must have one axis, not the shape {shape}; a key of several parts is a tuple")
    for method in ("to_list", "tolist"):
        if hasattr(keys, method):
            return getattr(keys, method)()  # type: ignore[no-any-return]
    return keys if isinstance(keys, list) else list(keys)


def _packed(slot: int) -> bytes:
    """Slots are kept as bytes, since joining those makes an array far faster than reading Python integers does."""
    return slot.to_bytes(8, "little")


def _looked_up(slots: dict[Hashable, bytes], keys: list[Any]) -> np.ndarray:
    found = itemgetter(*keys)(slots) if len(keys) > 1 else [slots[key] for key in keys]
    return np.frombuffer(b"".join(found), "<i8")

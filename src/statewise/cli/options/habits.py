"""What a model file keeps of how its data was read."""

from collections.abc import Sequence
from typing import Any

import msgspec

from statewise.cli.messages import note
from statewise.errors import InputError


class ReadOptions(msgspec.Struct):
    """The reading options of a fit. They lie in the model's `reading_`, which a fit from Python lacks."""

    by: list[str] | None = None
    time: str | None = None
    missing: list[str] = []
    max_gap: int | None = None
    no_gaps: bool = False
    step: float | None = None  # from a row to the next, in seconds or the time's own numbers
    width: int | None = None  # of a table without a header

    @classmethod
    def of(cls, model: Any) -> "ReadOptions":
        """Those of a saved model, or of None."""
        try:
            return msgspec.convert(getattr(model, "reading_", {}), cls)
        except msgspec.ValidationError as error:
            raise InputError(f"the model file is damaged, in what it says of reading its data: {error}") from error

    def keep_in(self, model: Any) -> None:
        """Have them saved with the model."""
        model.reading_ = msgspec.structs.asdict(self)

    def keys_among(self, names: Sequence[str], taken: Sequence[str]) -> list[str] | None:
        """The fit's key columns, unless these `names` lack one or it is `taken` for something else."""
        if self.by is None or all(self._is_free(key, names, taken) for key in self.by):
            return self.by
        from statewise.names import listed

        note(f"The model's data was divided by {listed(self.by)}, which is not used here; --by names another column.")
        return None

    def time_among(self, names: Sequence[str], taken: Sequence[str]) -> str | None:
        """The fit's time column, likewise."""
        return self.time if self.time is not None and self._is_free(self.time, names, taken) else None

    def require_width(self, width: int) -> None:
        """Numbers name the same sensors only in a table of the same shape."""
        if self.width not in (None, width):
            raise InputError(
                f"the data has {width:,} columns and no header, and the model's had {self.width:,}: "
                "give the numbers of its sensors with --columns"
            )

    def _is_free(self, name: str, names: Sequence[str], taken: Sequence[str]) -> bool:
        from statewise.names import folded

        is_same_table = self.width in (None, len(names))
        return is_same_table and folded(name) in set(map(folded, names)) - set(map(folded, taken))

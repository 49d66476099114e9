"""Lines in, JSON lines out, and what must be kept to carry on after a stop."""

import hashlib
from collections.abc import Callable
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from statewise.cli.live.answers import Fields
from statewise.cli.live.clocks import Clocks
from statewise.cli.live.records import Layout, Record
from statewise.cli.messages import inert_json, note
from statewise.errors import InputError
from statewise.names import quoted
from statewise.storage import dumps, load, write_atomically


class _Checkpoint(msgspec.Struct):
    setting: str  # a digest of the model
    by: list[str]
    clocks: Clocks | None
    rows: int
    names: list[str] | None  # a source that carries on does not send its header again
    separator: str | None
    stream: Any


class Watcher:
    """Follows one machine, or with `layout.by` a fleet. `rows` counts the rows answered, in earlier runs too."""

    def __init__(self, model: Any, layout: Layout, fields: Callable[[Any, Any], Fields], max_gap: int | None) -> None:
        self.model, self.layout, self.fields = model, layout, fields
        self.clocks = None if max_gap is None else Clocks(max_gap, layout.habits.step)
        self.rows = self.rows_to_skip = self._lines = 0
        self._setting = hashlib.sha256(dumps(model)).hexdigest()

    @cached_property
    def stream(self) -> Any:
        """Made when first used, since the first line may show that the rows are a fleet's."""
        return self.model.stream(fleet=True) if self.layout.by else self.model.stream()

    def answer(self, lines: list[str]) -> bytes:
        """A line of JSON for each row among these lines."""
        numbered = [(number, self.layout.read(line)) for number, line in enumerate(lines, self._lines + 1)]
        self._lines += len(lines)
        numbered = [pair for pair in numbered if pair[1] is not None]
        skipped = min(self.rows_to_skip, len(numbered))
        self.rows_to_skip -= skipped
        records = [record for _, record in numbered[skipped:] if record is not None]
        answers = self._answers_in_time(records)
        for (number, _), answer in zip(numbered[skipped:], answers, strict=True):
            if "error" in answer:
                fate = "counts as missing" if len(answer) > 1 else "belongs to no known machine"
                note(f"Line {number:,} {fate}: {answer['error']}")
        output = [
            self._line(row, record, answer)
            for row, (record, answer) in enumerate(zip(records, answers, strict=True), self.rows)
        ]
        self.rows += len(records)
        return inert_json(msgspec.json.Encoder().encode_lines(output).decode())

    def save(self, path: str) -> None:
        """Write a checkpoint. A failure leaves the earlier one whole."""
        if (layout := self.layout).given_by is None:  # no line has shown yet whether the rows are a fleet's
            return
        checkpoint = _Checkpoint(
            self._setting, list(layout.by), self.clocks, self.rows, layout.names, layout.separator, self.stream
        )
        content = dumps(msgspec.structs.asdict(checkpoint) | {"clocks": msgspec.to_builtins(self.clocks)})
        with write_atomically(path) as file:
            file.write(content)

    def resume(self, path: str) -> None:
        """Carry on from a checkpoint."""
        try:
            checkpoint = msgspec.convert(load(path), _Checkpoint)
        except msgspec.ValidationError as error:
            raise InputError(f"{path!r} is not a checkpoint of statewise watch, or is damaged") from error
        self.layout.expect(checkpoint.names, checkpoint.separator, checkpoint.by)
        is_alike = len(checkpoint.by) == len(self.layout.by) and type(checkpoint.stream) is type(self.stream)
        if checkpoint.setting != self._setting or not is_alike:
            raise InputError(f"{path!r} is the checkpoint of another model, or another --by: name a new file")
        self.rows, self.stream = checkpoint.rows, checkpoint.stream
        if self.clocks is not None and checkpoint.clocks is not None:
            self.clocks = msgspec.structs.replace(checkpoint.clocks, max_gap=self.clocks.max_gap)

    def _line(self, row: int, record: Record, answer: dict[str, Any]) -> dict[str, Any]:
        line: dict[str, Any] = {"row": row}
        for name, part in zip(self.layout.by, record.key or (), strict=False):
            line[f"{name}_" if name in answer or name in ("row", "time", "error") else name] = part
        if record.time is not None:
            line["time"] = record.time
        return line | answer

    def _answers_in_time(self, records: list[Record]) -> list[dict[str, Any]]:
        """A short gap becomes missing rows, which get no answer, and a long one starts its machine afresh."""
        if self.clocks is None or not (self.clocks.last or any(record.time is not None for record in records)):
            return self._answers(records)
        answers: list[dict[str, Any]] = []
        waiting: list[Record] = []
        places = []
        for record in records:
            is_followed = record.key is not None and (record.fault is None or _machine(record) in self.clocks.last)
            absent, breaks = self.clocks.advance(_machine(record), record.time) if is_followed else (0, False)
            if breaks:
                answers += self._answers(waiting)
                waiting = []
                self._start_afresh(record)
            if absent:
                waiting += [Record([None] * self.layout.width, record.key)] * absent
            places.append(len(answers) + len(waiting))
            waiting.append(record)
        answers += self._answers(waiting)
        return [answers[place] for place in places]

    def _start_afresh(self, record: Record) -> None:
        if type(self.model).__name__ == "Prognoser":  # a pause makes no unit new
            note(
                f"The long gap before {quoted(record.time)} counts as standing still; --max-gap sets how long is long."
            )
        elif not self.layout.by:
            self.stream.reset()
        elif _machine(record) in self.stream:
            self.stream.forget([_machine(record)])

    def _answers(self, records: list[Record]) -> list[dict[str, Any]]:
        """A stream refuses a chunk as a whole and stays as it was, so halving the chunk finds the row to blame."""
        placed = self._placed(records)
        try:
            found = iter(self._advance([record for record, known in zip(records, placed, strict=True) if known]))
        except InputError as error:
            if len(records) > 1:
                middle = len(records) // 2
                return self._answers(records[:middle]) + self._answers(records[middle:])
            if records[0].fault is not None:
                raise
            fault = str(error).replace("sequence 0, row 0", "the row")
            return self._answers([records[0]._replace(values=[None] * self.layout.width, fault=fault)])
        answers = [next(found) if known else {} for known in placed]
        for answer, record in zip(answers, records, strict=True):
            if record.fault is not None:
                answer["error"] = record.fault
        return answers

    def _placed(self, records: list[Record]) -> list[bool]:
        """Which records have a machine. The key on a bad line may be damaged too, so it never begins a new one."""
        if not self.layout.by:
            return [record.key is not None for record in records]
        placed, arrived = [], set()
        for record in records:
            if record.fault is None:
                arrived.add(record.key)
            placed.append(record.key in arrived or (record.key is not None and _machine(record) in self.stream))
        return placed

    def _advance(self, records: list[Record]) -> list[dict[str, Any]]:
        if not records:
            return []
        rows = np.array([record.values for record in records], dtype=object if self.layout.words else float)
        machines = list(map(_machine, records)) if self.layout.by else None
        answers = self.stream.update(machines, rows) if machines else self.stream.update_many(rows)
        fields = self.fields(self.stream, answers)
        return [dict(zip(fields, values, strict=True)) for values in zip(*fields.values(), strict=True)]


def _machine(record: Record) -> str:
    """A key as text, so that 7 in JSON and in CSV are one machine."""
    return "\n".join(map(str, record.key or ()))

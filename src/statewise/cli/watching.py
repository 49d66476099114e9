"""The loop body of `statewise watch`: lines in, JSON lines out, and checkpoints. An HMM needs no Polars here."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from statewise.chain import Chain
from statewise.chain.inputs import Covariates
from statewise.cli.messages import inert_json, note
from statewise.emissions import text_columns
from statewise.errors import InputError
from statewise.hmm import HMM
from statewise.io.live import Gap, LineReader, Row
from statewise.io.live_clock import LiveClock
from statewise.io.live_steps import LiveSteps
from statewise.io.sampling import LONGEST_FILLED_GAP
from statewise.names import folded, listed, name_list, quoted
from statewise.storage import Stored, dumps, load
from statewise.stream import Filtered

Answer = dict[str, object]  # the fields of one line of output


@dataclass(frozen=True)
class WatchCheckpoint(Stored, tag="WatchCheckpoint"):
    """All that `watch` needs to carry on after a stop."""

    model_digest: str
    by: list[str]
    clock: LiveClock | None
    rows: int
    names: list[str] | None  # a source that carries on does not send its header again
    separator: str | None
    stream: Stored
    steps: LiveSteps | None = None

    @classmethod
    def load(cls, path: str) -> "WatchCheckpoint":
        """Read a checkpoint. Format 1 held a plain dictionary, which has no tag for a migration to go by."""
        found = load(path)
        try:
            if isinstance(found, dict):
                clock = found["clocks"] and found["clocks"] | {"interval": found["clocks"]["pace"]}
                return msgspec.convert(found | {"model_digest": found["setting"], "clock": clock}, cls)
            return msgspec.convert(vars(found), cls)
        except (msgspec.ValidationError, KeyError, TypeError) as error:
            raise InputError(f"{path!r} is not a checkpoint of statewise watch, or is damaged") from error


def count_columns(model: Any) -> int:
    """The width of a row. A model built from given parameters does not record it, so one row is sampled."""
    first = model.steps_[0] if getattr(model, "steps_", None) else model
    return int(getattr(first, "n_features_in_", 0) or np.size(model.sample(1, 0)[0]))


def word_columns(model: Any, width: int) -> frozenset[int]:
    """The places of the columns whose symbols are words."""
    if getattr(model, "repairs_", None) is not None:  # a Prognoser's last column may say yes or no
        return frozenset({width - 1})
    if getattr(model, "scorer_", None) is not None:
        return frozenset(model.scorer_.alphabets)
    if hasattr(model, "scorer_") and not model.steps_:
        model = model.model_
    is_direct = hasattr(model, "emission_") and not model.steps_
    if not is_direct or not (inputs := _named_inputs(model)):
        return text_columns(model.emission_, model.columns_, width) if is_direct else frozenset()
    taken = {name for each in inputs for name in each.columns if name not in each.also_emitted}
    emitted = [name for name in model.columns_ if name not in taken]
    words = {emitted[place] for place in text_columns(model.emission_, emitted, len(emitted))}
    words |= {each.columns[place] for each in inputs for place in each.words}
    return frozenset(place for place, name in enumerate(model.columns_) if name in words)


def _chain(model: Any) -> Chain | None:
    return model.view().chain if isinstance(model, HMM) else None


def _named_inputs(model: Any) -> list[Covariates]:
    """What the transitions and the start depend on, where that goes by the columns' names."""
    if (chain := _chain(model)) is None or model.columns_ is None:
        return []
    parts = chain, getattr(chain, "covariates", None), chain.start_inputs
    return [each for each in parts if isinstance(each, Covariates) and isinstance(each.columns[0], str)]


def add_input_columns(model: Any) -> None:
    """A fit can take inputs from columns that were left out, but a live row has only the model's own."""
    names = dict.fromkeys(name for each in _named_inputs(model) for name in each.columns)
    if absent := [name for name in names if folded(name) not in map(folded, model.columns_)]:
        if model.steps_:
            raise InputError(
                f"the preparing steps leave out the inputs {listed(absent)}, so live rows cannot carry them"
            )
        model.columns_ = (*model.columns_, *absent)
        model.n_features_in_ = len(model.columns_)


class Watcher:
    """Follows one machine, or with `reader.by` a fleet. `rows` counts the rows answered, in earlier runs too."""

    def __init__(
        self,
        model: Any,
        model_path: str,
        reader: LineReader,
        max_gap: int | None,
        step: str | None = None,
        hold: bool = False,
    ) -> None:
        self.model, self.reader = model, reader
        fitted = reader.fitted
        clock = LiveClock(LONGEST_FILLED_GAP if max_gap is None else max_gap, fitted.step)
        clock.time_format = reader.dialect.time_format or fitted.time_format
        clock.orders = (fitted.date_order,) if fitted.date_order else clock.orders
        if step is None and (hold or reader.tags):
            if fitted.step is None:
                raise InputError("--hold and --tags need --step, since the model does not record the step of its data")
            step = str(fitted.step)
        self.steps = None if step is None else LiveSteps(step, hold, max_gap, clock)
        chain = _chain(model)
        self._is_continuous = chain is not None and chain.takes_times  # then no gap is filled, and none is a break
        self.clock = None if max_gap is None or self.steps or self._is_continuous else clock
        self._time_column, self._calendar = chain.time_column if chain else None, clock
        self._needs_names = bool(model.columns_ and (self._is_continuous or _named_inputs(model)))
        self.rows = self.rows_to_skip = self._lines = 0
        # Of the file, so that it outlives a change of format. A pipe cannot be read twice.
        content = file.read_bytes() if (file := Path(model_path)).is_file() else dumps(model)
        self._digest = hashlib.sha256(content).hexdigest()

    @cached_property
    def stream(self) -> Any:
        """Made when first used, since the first line may show that the rows are a fleet's."""
        return self.model.stream(fleet=True) if self.reader.by else self.model.stream()

    def answer(self, lines: list[str]) -> bytes:
        """A line of JSON for each row among these lines."""
        read = [(number, row) for number, line in enumerate(lines, self._lines + 1) if (row := self.reader.read(line))]
        self._lines += len(lines)
        read, self.rows_to_skip = read[self.rows_to_skip :], max(self.rows_to_skip - len(read), 0)
        return self._output(read if self.steps is None else self._in_steps(self.steps, read))

    def finish(self) -> bytes:
        """The answers for the steps that are still open."""
        ended = self.steps.close(self.reader.words) if self.steps else []
        return self._output([(self._lines, row) for row in ended])

    def _in_steps(self, steps: LiveSteps, read: list[tuple[int, Row]]) -> list[tuple[int, Row]]:
        ended = []
        for number, row in read:
            steps.taken += 1
            if row.fault is not None or (row.time is None and _machine(row) not in steps.open):
                note(f"Line {number:,} is left out: {row.fault or 'it has no time'}")
            elif step := steps.take(_machine(row), row, self.reader.time_name, self.reader.words, note):
                ended.append((number, step))
        return ended

    def _output(self, read: list[tuple[int, Row]]) -> bytes:
        output = []
        for (number, record), answer in zip(read, self._answers_in_time([row for _, row in read]), strict=True):
            if "error" in answer:
                fate = "counts as missing" if len(answer) > 1 else "belongs to no known machine"
                fate = "is left out" if self._is_continuous else fate
                note(f"Line {number:,} {fate}: {answer['error']}")
            output.append(self._line(self.rows, record, answer))
            self.rows += 1
        return inert_json(msgspec.json.Encoder().encode_lines(output).decode())

    def save(self, path: str) -> None:
        """Write a checkpoint. A failure leaves the earlier one whole."""
        if (reader := self.reader).given_by is not None:  # else no line has shown yet whether the rows are a fleet's
            state = self.clock, self.rows, reader.names, reader.separator, self.stream, self.steps
            WatchCheckpoint(self._digest, list(reader.by), *state).save(path)

    def resume(self, path: str) -> None:
        """Carry on from a checkpoint."""
        checkpoint = WatchCheckpoint.load(path)
        self.reader.expect(checkpoint.names, checkpoint.separator, checkpoint.by)
        is_alike = len(checkpoint.by) == len(self.reader.by) and type(checkpoint.stream) is type(self.stream)
        if checkpoint.model_digest != self._digest or not is_alike:
            raise InputError(f"{path!r} is the checkpoint of another model, or another --by: name a new file")
        self.rows, self.stream = checkpoint.rows, checkpoint.stream
        if self.steps is not None and checkpoint.steps is not None:
            self.steps.taken = checkpoint.steps.taken
            self.steps.open = checkpoint.steps.open if checkpoint.steps.step == self.steps.step else {}
        if self.clock is not None and checkpoint.clock is not None:
            self.clock = replace(checkpoint.clock, max_gap=self.clock.max_gap)

    def _line(self, row: int, record: Row, answer: Answer) -> Answer:
        line: Answer = {"row": row}
        for name, part in zip(self.reader.by, record.key or (), strict=False):
            line[f"{name}_" if name in answer or name in ("row", "time", "error") else name] = part
        if record.time is not None:
            line["time"] = record.time
        return line | answer

    def _answers_in_time(self, records: list[Row]) -> list[Answer]:
        """A short gap becomes missing rows, which get no answer, and a long one starts its machine afresh."""
        is_timed = self.clock is not None and (self.clock.last or any(record.time is not None for record in records))
        if not (is_timed or self.steps):
            return self._answers(records)
        answers: list[Answer] = []
        waiting: list[Row] = []
        places = []
        for record in records:
            before = self.clock and self.clock.last.get(_machine(record))
            gap = record.gap or self._gap(record)
            if gap.breaks:
                answers += self._answers(waiting)
                waiting = []
                self._start_afresh(record, bool(self.clock and before and self.clock.last[_machine(record)] < before))
            waiting += [Row(gap.values, record.key)] * gap.absent
            places.append(len(answers) + len(waiting))
            waiting.append(record)
        answers += self._answers(waiting)
        return [answers[place] for place in places]

    def _gap(self, record: Row) -> Gap:
        assert self.clock is not None
        machine, missing = _machine(record), [None] * self.reader.width
        if record.key is None or (record.fault is not None and machine not in self.clock.last):
            return Gap(0, False, missing)
        return Gap(*self.clock.advance(machine, record.time, self.reader.time_name, note), missing)

    def _start_afresh(self, record: Row, restarts: bool) -> None:
        if type(self.model).__name__ == "Prognoser" and not restarts:  # a pause does not undo wear
            note(
                f"The long gap before {quoted(record.time)} counts as standing still; --max-gap sets how long is long."
            )
        elif not self.reader.by:
            self.stream.reset()
        elif _machine(record) in self.stream:
            self.stream.forget([_machine(record)])

    def _answers(self, records: list[Row]) -> list[Answer]:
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
            return self._answers([records[0]._replace(values=[None] * self.reader.width, fault=fault)])
        answers = [next(found) if known else {} for known in placed]
        for answer, record in zip(answers, records, strict=True):
            if record.fault is not None:
                answer["error"] = record.fault
        return answers

    def _placed(self, records: list[Row]) -> list[bool]:
        """Which rows belong to a known machine. The key on a bad line may be damaged too, so it never begins a new one."""
        if self._is_continuous:  # the next row's time spans a bad one
            return [record.fault is None for record in records]
        if not self.reader.by:
            return [record.key is not None for record in records]
        placed, arrived = [], set()
        for record in records:
            if record.fault is None:
                arrived.add(record.key)
            placed.append(record.key in arrived or (record.key is not None and _machine(record) in self.stream))
        return placed

    def _advance(self, records: list[Row]) -> list[Answer]:
        if not records:
            return []
        values = np.array([record.values for record in records], dtype=object if self.reader.words else float)
        rows = self._named(values, records) if self._needs_names else values
        machines = list(map(_machine, records)) if self.reader.by else None
        answers = self.stream.update(machines, rows) if machines else self.stream.update_many(rows)
        fields = self._fields(answers)
        return [dict(zip(fields, values, strict=True)) for values in zip(*fields.values(), strict=True)]

    def _named(self, values: np.ndarray, records: list[Row]) -> dict[str, object]:
        """The rows as columns by name, with their times if the chain needs them."""
        columns: dict[str, object] = dict(zip(self.model.columns_, values.T, strict=True))
        if self._time_column is not None and self._time_column not in columns:
            times = [self._calendar.as_number(record.time, self.reader.time_name, note) for record in records]
            columns[self._time_column] = np.array(times)
        return columns

    def _fields(self, answers: Any) -> dict[str, list[object]]:
        """Each field of the output, with a value for every row. Monitors and life models answer with a table."""
        if not isinstance(answers, Filtered):
            return dict(answers.drop("sequence", strict=False).to_dict(as_series=False))
        states, names = self.stream.states, name_list(self.stream.states)
        return {
            "state": [states[place] for place in answers.probabilities.argmax(axis=1).tolist()],
            "probabilities": [dict(zip(names, row, strict=True)) for row in answers.probabilities.tolist()],
            "log_likelihood": answers.scores.tolist(),
        }


def _machine(record: Row) -> str:
    """A key as text, so that 7 in JSON and in CSV are one machine."""
    return "\n".join(map(str, record.key or ()))

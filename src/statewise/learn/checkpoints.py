"""Checkpoints: a file from which an interrupted fit resumes."""

import hashlib
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from statewise.chain import Chain
from statewise.emissions import Emission
from statewise.engine import Expectation
from statewise.errors import InputError
from statewise.learn.batch import Parameters
from statewise.learn.baum_welch import Run
from statewise.storage import Stored, dumps, load
from statewise.validation import generator

if TYPE_CHECKING:
    from statewise.learn.problem import Training

_SECONDS_BETWEEN_SAVES = 1.0  # quicker steps would spend their time waiting for the disk
_HASHED_AT_ONCE = 1 << 26  # bytes; Ctrl-C is heard between blocks


def fingerprint(parts: Iterable[bytes | np.ndarray]) -> str:
    """A digest of bytes and arrays of numbers."""
    digest = hashlib.sha256()
    for part in parts:
        view = memoryview(part) if isinstance(part, bytes) else np.ascontiguousarray(part).reshape(-1).data.cast("B")
        digest.update(len(view).to_bytes(8))
        for begin in range(0, len(view), _HASHED_AT_ONCE):
            digest.update(view[begin : begin + _HASHED_AT_ONCE])
    return digest.hexdigest()


@dataclass(eq=False)
class Checkpoint(Stored, tag="Checkpoint"):
    """Fingerprints of a fit's data and settings, the seed of its search, and the state of each EM run on all the data."""

    data: str
    settings: str
    seed: int
    runs: list[tuple[Chain, Emission, list[float], dict[str, np.ndarray]]] = field(default_factory=list)

    def _check_restored(self) -> None:
        kinds = (Chain, Emission, list, dict)
        if not isinstance(self.seed, int) or not all(
            len(run) == 4 and all(map(isinstance, run, kinds)) for run in self.runs
        ):
            raise InputError("its seed or its runs are not those of a checkpoint")


class CheckpointWriter:
    """Writes one fit's checkpoint. A fit that resumes repeats its search from the same seed, then continues its runs."""

    def __init__(self, path: str | os.PathLike[str], fresh: Checkpoint) -> None:
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"checkpoint must name a file, not be {path!r:.100}")
        self.path, self._begun = os.path.expanduser(path), 0
        if not os.path.exists(self.path):
            self.checkpoint = fresh
            fresh.save(self.path)  # so that an unwritable path fails before the search
            return
        self.checkpoint = load(self.path)
        if not isinstance(self.checkpoint, Checkpoint):
            raise InputError(f"{self.path!r} holds a saved {type(self.checkpoint).__name__}, not a checkpoint")
        for what in ("data", "settings"):
            if getattr(self.checkpoint, what) != getattr(fresh, what):
                raise InputError(
                    f"{self.path!r} is the checkpoint of a fit with other {what}: remove it, or name another"
                )

    @contextmanager
    def tracking(self, run: Run) -> Iterator[Callable[[Run], None]]:
        """Restore `run` from the checkpoint if it is there, and yield a function to call after each EM step."""
        runs, index = self.checkpoint.runs, self._begun
        self._begun += 1
        if index < len(runs):
            chain, emission, history, counts = runs[index]
            run.parameters, run.history = Parameters(chain, emission), list(history)
            run.expected = Expectation(np.empty(0), counts, {})
        saved, is_behind = -np.inf, False

        def note(run: Run) -> None:
            nonlocal saved, is_behind
            assert run.expected is not None
            runs[index:] = [(*run.parameters, list(run.history), run.expected.counts)]
            is_behind = True
            if time.monotonic() > saved + _SECONDS_BETWEEN_SAVES:
                self.checkpoint.save(self.path)
                saved, is_behind = time.monotonic(), False

        try:
            yield note
        finally:
            if is_behind:
                self.checkpoint.save(self.path)


def checkpointed(
    training: "Training", arguments: dict[str, Any], rng: np.random.Generator, path: str | os.PathLike[str]
) -> tuple["Training", np.random.Generator]:
    """Begin or resume a checkpoint. A resumed search must repeat the first one, so the seed comes from the file."""
    data, labels, seed = training.data, training.labels, arguments["random_state"]
    names = dumps([data.columns, data.levels, labels and training.config.states])
    labelled = [] if labels is None else [labels.codes, labels.allowed]
    seed = int(seed if isinstance(seed, Integral) else rng.integers(2**63))
    of_data = fingerprint([data.values, data.offsets, names, *labelled, *training.marks()])
    writer = CheckpointWriter(path, Checkpoint(of_data, fingerprint([dumps(arguments | {"n_jobs": None})]), seed))
    return replace(training, checkpoint_writer=writer), generator(writer.checkpoint.seed)

"""A user's program, for `mypy --warn-unused-ignores`: it must accept the plain lines and reject each ignored one."""

from typing import assert_type

import numpy as np
import polars as pl

import statewise as sw

x = np.zeros((100, 2))
model = sw.HMM(2, sw.Gaussian("diag"), prepare=[sw.prepare.Scale()], random_state=0).fit(x)
assert_type(model, sw.HMM)
assert_type(model.score(x), float)
assert_type(model.segments(x), pl.DataFrame)
assert_type(sw.metrics.accuracy([0, 1], model.predict(x), match=True), float)
assert_type(sw.prepare.Scale().fit(x), sw.prepare.Scale)

sw.HMM(2, no_such=1)  # type: ignore[call-arg]
sw.HMM(2, max_iter="many")  # type: ignore[arg-type]
model.nonsense()  # type: ignore[attr-defined]
model.stream(no_such=1)  # type: ignore[call-overload]
sw.Gaussian().nonsense()  # type: ignore[attr-defined]
sw.Classifier().nonsense()  # type: ignore[attr-defined]
sw.Diagnoser().nonsense()  # type: ignore[attr-defined]
sw.Monitor().nonsense()  # type: ignore[attr-defined]
sw.Prognoser().nonsense()  # type: ignore[attr-defined]
sw.StickyHDP().nonsense()  # type: ignore[attr-defined]
sw.Wear().nonsense()  # type: ignore[attr-defined]
sw.prepare.Scale().nonsense()  # type: ignore[attr-defined]
sw.prepare.MovingMedian(window="five")  # type: ignore[arg-type]
sw.NoSuchName()  # type: ignore[attr-defined]

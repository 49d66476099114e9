"""Different emissions on different columns of one table."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np

from statewise.data import Sequences
from statewise.emissions.base import (
    UNSET,
    Argument,
    Emission,
    Encoded,
    Inputs,
    as_real_parameters,
    refuse_priors,
    require_columns,
)
from statewise.emissions.categorical import Categorical
from statewise.emissions.columns import (
    Keys,
    column_keys,
    column_places,
    input_columns,
    place_names,
    sample_rows,
    symbol_columns,
    take_columns,
)
from statewise.emissions.compiled import CompiledEmission
from statewise.emissions.conditional import Conditional, input_values
from statewise.emissions.families import Bernoulli
from statewise.emissions.gaussian import Gaussian
from statewise.emissions.glm.emission import GeneralisedLinear
from statewise.emissions.optional import HasParts, HasPredictive, HasResiduals, HasSharedSettings, HasSymbols, Residuals
from statewise.emissions.predictive import MixturePredictive, PartsPredictive, Predictive, StateForecast
from statewise.engine import EmissionLikelihood, Statistics, Workspace
from statewise.engine.rowwise import leading_rows
from statewise.errors import InputError
from statewise.priors import Parameter, Rules
from statewise.priors.declaration import Declares, HasGradient

_ARGUMENT = "Mixed's parts"


def _joined(parts: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """The parts' dictionaries as one, with names such as "0.means"."""
    return {f"{index}.{name}": value for index, part in enumerate(parts) for name, value in part.items()}


def _part_of(joined: Mapping[str, Any], index: int) -> dict[str, Any]:
    prefix = f"{index}."
    return {name.removeprefix(prefix): value for name, value in joined.items() if name.startswith(prefix)}


class _ProductLikelihood(EmissionLikelihood):
    """The parts are independent given the state."""

    def __init__(self, parts: list[EmissionLikelihood]) -> None:
        self.parts, self.states, self.skip = parts, parts[0].states, max(part.skip for part in parts)
        self.width, self.cost = self.states + sum(part.width for part in parts), sum(part.cost for part in parts)

    def log_densities(self, rows: np.ndarray, out: np.ndarray, space: Workspace, fitting: bool) -> None:
        spare = space.array("spare", *out.shape)
        for index, part in enumerate(self.parts):
            part.log_densities(rows, spare if index else out, space.part(index), fitting)
            if index:
                out += spare

    def load(self, rows: np.ndarray, space: Workspace) -> None:
        for index, part in enumerate(self.parts):
            part.load(rows, space.part(index))

    def accumulate(self, rows: np.ndarray, weights: np.ndarray, space: Workspace, statistics: Statistics) -> None:
        spare, sums = space.array("spare", *weights.shape), [_part_of(statistics, i) for i in range(len(self.parts))]
        for index, part in enumerate(self.parts):
            spare[:] = weights  # a part may overwrite them
            part.accumulate(rows, spare, space.part(index), sums[index])
        statistics.update(_joined(sums))

    def finish(self, statistics: Statistics) -> Statistics:
        return _joined(part.finish(_part_of(statistics, index)) for index, part in enumerate(self.parts))


@dataclass(eq=False, repr=False)
class Mixed(CompiledEmission, tag="Mixed"):
    """An emission for each group of columns. Groups are independent given the state.

    A fit gives the columns that `parts` leaves out an emission by their content: `Categorical` for each column of text,
    `Bernoulli` for those of 0 and 1, and one `Gaussian` for all other numbers. A name in `frozen` holds in every part.

    Parameters
    ----------
    parts : dict, optional
        From a column's name or position, or a tuple of them, to an emission. A `Regression` also reads the inputs
        that it names, and several may read the same.
    columns : sequence of str, optional
        The names of all the columns, for data that comes without them. A fit fills it in.

    Examples
    --------
    >>> emission = sw.Mixed({0: sw.Poisson([[1.0]]), 1: sw.Bernoulli([[0.5]])})
    >>> emission.log_density([[0, 1]]).round(2)
    array([[-1.69]])
    """

    parts: Argument[Mapping[Any, Emission] | None, dict[Hashable, Emission]] = UNSET
    _: KW_ONLY
    columns: Sequence[str] | None = None

    @property
    def _emissions(self) -> list[Emission]:
        parts = self.parts.values() if isinstance(self.parts, Mapping) else ()
        return [part for part in parts if isinstance(part, Emission)]

    def _with(self, emissions: Iterable[Emission]) -> Self:
        return super().replace(parts=dict(zip(self.parts, emissions, strict=True)))

    def checked(self) -> Self:
        parts = {} if self.parts is None else self.parts
        if not isinstance(parts, Mapping) or len(parts) != len(self._emissions):
            raise InputError(
                "Mixed takes a dictionary from columns to emissions, such as {'calls': statewise.Poisson()}"
            )
        checked = {}
        for key, part in parts.items():
            keys = column_keys(f"each key of {_ARGUMENT}", key)
            try:
                checked[keys if isinstance(key, tuple | range) else keys[0]] = part = part.checked()
            except InputError as error:
                raise InputError(f"in Mixed's part for {key!r}: {error}") from None
            if part.state_history:
                raise InputError(
                    f"the part of Mixed for {key!r} depends on earlier states, which only a whole emission can"
                )
            if part.open_choices:
                raise InputError(f"Mixed does not choose {part.open_choices[0]}: give it to the part for {key!r}")
        if len(counts := {part.n_states for part in checked.values()} - {None}) > 1:
            raise InputError(f"{_ARGUMENT} are for different numbers of states: {', '.join(map(str, counts))}")
        return super().replace(parts=checked)

    @property
    def parameters(self) -> tuple[str, ...]:  # type: ignore[override]
        """The names of all the parts' parameters."""
        return tuple(dict.fromkeys(name for part in self._emissions for name in part.parameters))

    def given(self) -> dict[str, np.ndarray]:
        """The parts' parameters, under names such as "0.means", which `replace` takes too."""
        return _joined(part.given() for part in self._emissions)

    def replace(self, **changes: object) -> Self:
        """A parameter's plain name, such as "means", holds in every part that has it."""
        plain = {name: changes.pop(name) for name in self.parameters if name in changes}
        changed = super().replace(**{name: value for name, value in changes.items() if "." not in name})
        if not plain and not any("." in name for name in changes):
            return changed
        return changed._with(
            part.replace(**{name: plain[name] for name in part.parameters if name in plain} | _part_of(changes, i))
            for i, part in enumerate(changed._emissions)
        )

    @property
    def is_complete(self) -> bool:
        return bool(self._emissions) and all(part.is_complete for part in self._emissions)

    @property
    def shared(self) -> tuple[str, ...]:
        return tuple(_joined(dict.fromkeys(part.shared) for part in self._emissions))

    @property
    def history(self) -> int:
        return max((part.history for part in self._emissions), default=0)

    def parameter_counts(self) -> dict[str, int]:
        counts = [part.parameter_counts() for part in self._emissions]
        return {name: sum(each.get(name, 0) for each in counts) for name in self.parameters}

    def take_states(self, order: np.ndarray) -> Self:
        return self._with(part.take_states(order) for part in self._emissions)

    def _groups(self) -> Iterator[tuple[Keys, Keys]]:
        """Each part's columns, with any inputs that it names and its key leaves out; and the inputs among them."""
        for group, part in (self.parts or {}).items():
            keys = column_keys(_ARGUMENT, group)
            keys += tuple(key for key in input_columns(part) if isinstance(key, str) and key not in keys)
            places = column_places(f"the part for {group!r}", input_columns(part), list(map(str, keys)), len(keys))
            yield keys, tuple(keys[place] for place in places)

    @property
    def input_columns(self) -> Keys:
        """Those of all the parts."""
        return tuple(dict.fromkeys(key for _, inputs in self._groups() for key in inputs))

    def _places(self, names: Sequence[str] | None, width: int) -> list[list[int]]:
        """Each part's columns, as positions. Several parts may read a column, but only one may model it."""
        modelled = (key for keys, inputs in self._groups() for key in keys if key not in inputs)
        column_places(_ARGUMENT, tuple(modelled), names, width)
        return [column_places(_ARGUMENT, keys, names, width) for keys, _ in self._groups()]

    def _own_places(self) -> list[list[int]]:
        """`_places` without data. If nothing says where named columns lie, they are in the order of the parts."""
        return self._places(names := self._own_names(), len(names))

    def _own_names(self) -> Sequence[str]:
        keys = dict.fromkeys(key for keys, _ in self._groups() for key in keys)
        return self.columns or [str(key if isinstance(key, str) else place) for place, key in enumerate(keys)]

    def column_parts(self, names: Sequence[str] | None, width: int) -> list[tuple[Emission, list[int]]]:
        """Each part, and the positions of its columns among `width` columns with these `names`."""
        return list(zip(self._emissions, self._places(names or self.columns, width) if self.parts else [], strict=True))

    def symbol_columns(self, names: Sequence[str]) -> list[list[int]]:
        """The groups of columns that some part reads as one symbol."""
        return [
            [places[own] for own in group]
            for part, places in self.column_parts(names, len(names))
            for group in symbol_columns(part, place_names(places, names))
        ]

    def shared_across(self, data: Sequences, others: Sequence[Emission]) -> Self:
        """A copy whose parts and alphabets are settled on all of `data`, and agree with those of `others`."""
        given, parts = self.checked(), {}
        whole = given.adapted(data)
        for key, (found, shown) in zip(whole.parts, whole._split(data), strict=True):
            part = given.parts[key] if key in given.parts else type(found)()
            known = [other.parts[key] for other in others if isinstance(other, Mixed) and key in other.parts]
            parts[key] = part.shared_across(shown, known) if isinstance(part, HasSharedSettings) else part
        return whole.replace(parts=parts)

    def _split(self, data: Sequences) -> Iterator[tuple[Emission, Sequences]]:
        names, width = data.columns or self.columns, data.n_columns
        require_columns(data, None if names is None else len(names))
        groups = self._places(names, width)
        if spare := set(range(width)).difference(*groups):
            raise InputError(
                f"no part of Mixed takes the column {min(spare) if names is None else names[min(spare)]!r}"
            )
        for part, places in zip(self._emissions, groups, strict=True):
            yield part, take_columns(data, places, names)

    def adapted(self, data: Sequences) -> Self:
        names, width = data.columns or self.columns, data.n_columns
        require_columns(data, None if names is None else len(names))
        parts, flags, amounts = dict(self.parts), [], []
        for place in sorted(set(range(width)).difference(*self._places(names, width))):
            key, column = place if names is None else names[place], data.values[:, place]
            if holds_words(data, place):
                parts[key] = Categorical()
            elif place not in data.levels and (np.isnan(column) | (column == 0) | (column == 1)).all():
                flags.append(key)
            else:
                amounts.append(key)
        found = {tuple(keys): kind() for keys, kind in ((amounts, Gaussian), (flags, Bernoulli)) if keys}
        whole = self.replace(parts=found | parts, columns=names)
        return whole._with(part.adapted(shown) for part, shown in whole._split(data))

    def _encode(self, data: Sequences) -> list[Any]:
        history = self.history
        if (short := history + 1 - data.n_rows) > 0:  # idle slots read the first row that has all its lags
            values = np.pad(data.values, [(0, short), (0, 0)], mode="edge")
            data = Sequences.stacked(values, [*data.lengths, short], data.columns, data.levels)
        encoded, unscored = [], leading_rows(data.offsets, history)
        for part, shown in self._split(data):
            encoded.append(part.encode(shown))
            if history:
                part._require_allowed(shown, unscored)
        return encoded

    def _own_rules(self, rules: Rules) -> list[Rules]:
        names = rules.columns or self.columns
        return [
            replace(
                rules,
                frozen=rules.frozen | set(_part_of(dict.fromkeys(rules.frozen), index)),
                columns=place_names(places, names),
                anchor=_part_of(rules.anchor, index),
                survey=_part_of(rules.survey, index),
            )
            for index, places in enumerate(self._own_places())
        ]

    def _ruled(self, rules: Rules) -> Iterator[tuple[int, tuple[Emission, Rules]]]:
        return enumerate(zip(self._emissions, rules.once("parts", lambda: self._own_rules(rules)), strict=True))

    def _likelihood(self, encoded: list[Any], rules: Rules | None) -> EmissionLikelihood:
        if rules is None:
            return _ProductLikelihood([part.bind(own) for part, own in zip(self._emissions, encoded, strict=True)])
        return _ProductLikelihood([part.bind(encoded[i], own) for i, (part, own) in self._ruled(rules)])

    def anchor(self, head: Sequences) -> Statistics:
        return _joined(part.anchor(shown) for part, shown in self._split(head))

    def _survey(self, encoded: list[Any], rules: Rules, n_jobs: int | None) -> Statistics:
        refuse_priors(self, rules)
        ruled = zip(self._emissions, encoded, self._own_rules(rules), strict=True)  # not kept: they lack the survey
        return _joined(part.survey(own, own_rules, n_jobs) for part, own, own_rules in ruled)

    def initial(self, data: Sequences, states: int, rules: Rules) -> Self:
        shown = [own for _, own in self._split(data)]
        return self._with(part.initial(shown[i], states, own) for i, (part, own) in self._ruled(rules))

    def seeded(
        self, encoded: Encoded, offsets: np.ndarray, path: np.ndarray, rules: Rules, rng: np.random.Generator
    ) -> Self:
        encoded = self._compiled_form(encoded)
        return self._with(part.seeded(encoded[i], offsets, path, own, rng) for i, (part, own) in self._ruled(rules))

    def maximise(self, statistics: Statistics, rules: Rules) -> Self:
        return self._with(part.updated(_part_of(statistics, i), own) for i, (part, own) in self._ruled(rules))

    def updated(self, statistics: Statistics, rules: Rules) -> Self:
        fitted = self.maximise(statistics, rules)
        frozen = {key: value for key, value in self.given().items() if rules.frozen & {key, key.partition(".")[2]}}
        return fitted.replace(**frozen) if frozen else fitted

    @property
    def crawls(self) -> bool:
        """Whether EM is slow for some part."""
        return any(getattr(part, "crawls", False) for part in self._emissions)

    def declare(self, rules: Rules) -> dict[str, Parameter]:
        """The parts' parameters, each labelled with its own columns."""

        def declared(part: Emission, own: Rules) -> dict[str, Parameter]:
            found = (part.declare(own) if isinstance(part, Declares) else as_real_parameters(part)).items()
            return {name: replace(each, labels={"column": own.columns or (), **each.labels}) for name, each in found}

        return _joined(declared(part, own) for _, (part, own) in self._ruled(rules))

    def gradient(self, statistics: Statistics, rules: Rules) -> dict[str, np.ndarray]:
        """The gradients of the parts that have one."""
        return _joined(
            part.gradient(_part_of(statistics, i), own) if isinstance(part, HasGradient) else {}
            for i, (part, own) in self._ruled(rules)
        )

    def log_prior(self, rules: Rules) -> float:
        return sum(part.log_prior(own) for _, (part, own) in self._ruled(rules))

    def residuals(self, data: Sequences, predicted: np.ndarray, n_jobs: int | None) -> Residuals:
        """One-step residuals, given each row's (rows, states) `predicted` probabilities. NaN for a part without any."""
        table, groups = (
            np.full((2, data.n_rows, data.n_columns), np.nan),
            self.column_parts(data.columns, data.n_columns),
        )
        for (part, shown), (_, places) in zip(self._split(data), groups, strict=True):
            if isinstance(part, HasResiduals):
                table[:, :, places] = np.fmax(table[:, :, places], part.residuals(shown, predicted, n_jobs))
        table[:, leading_rows(data.offsets, self.history)] = np.nan
        return Residuals(*table)

    def _side_by_side(self, blocks: list[np.ndarray]) -> np.ndarray:
        groups, has_text = self._own_places(), any(block.dtype.kind in "OU" for block in blocks)
        table = np.empty((len(blocks[0]), len(self._own_names())), object if has_text else float)
        for index in np.argsort([bool(inputs) for _, inputs in self._groups()], kind="stable"):  # given inputs prevail
            table[:, groups[index]] = blocks[index].reshape(len(table), -1)
        return table

    def sample(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self._side_by_side([part.sample(states, rng) for part in self._emissions])

    def sample_given(self, states: np.ndarray, rng: np.random.Generator, inputs: Inputs) -> np.ndarray:
        """`sample`, with a row of inputs for each item of the path."""
        if "sample" in self._overridden:
            return self.sample(states, rng)
        return self._side_by_side([sample_rows(part, states, rng, own) for part, own in self._fed(inputs, len(states))])

    def _fed(self, inputs: Inputs, rows: int) -> Iterator[tuple[Emission, Inputs]]:
        """Each part, and its own columns of the `inputs` of a sample or a forecast."""
        keys, names = self.input_columns, self._own_names()
        for part, (_, own), places in zip(self._emissions, self._groups(), self._own_places(), strict=True):
            if isinstance(part, Conditional):
                given = input_values(inputs, keys, rows)[:, [keys.index(key) for key in own]]
                yield part.replace(columns=place_names(places, names)), given
            else:
                yield part, inputs

    def predictive(self, data: Sequences, future: StateForecast, inputs: Inputs) -> Predictive:
        """Each part's forecast, side by side; NaN in the columns of symbols and of inputs."""
        parts, groups = [], self._places(data.columns or self.columns, data.n_columns)
        for (part, own), (_, shown), places in zip(
            self._fed(inputs, future.steps), self._split(data), groups, strict=True
        ):
            if part.takes_symbols:
                continue
            if isinstance(part, Conditional):
                places = [places[target] for target in part.target_places(shown.columns, len(places))]
            if isinstance(part, HasPredictive):
                parts.append((part.predictive(shown, future, own), places))
            elif not part.history and part.moments() is not None:
                parts.append((MixturePredictive(part, future.probabilities), places))
        return PartsPredictive(parts, (*future.probabilities.shape[:2], data.n_columns))

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Each state's mean and variance, (states, columns); NaN in a column that has none, such as symbols."""
        blank = np.full((2, self.n_states or 0, 1), np.nan)
        found = [None if part.history else part.moments() for part in self._emissions]
        means, variances = zip(*(blank if each is None else each for each in found), strict=True)
        return self._side_by_side(list(means)), self._side_by_side(list(variances))

    def profile(self) -> dict[str, np.ndarray]:
        profile: dict[str, np.ndarray] = {}
        for part, (read, inputs) in zip(self._emissions, self._groups(), strict=True):
            keys = [key for key in read if key not in inputs]
            for name, value in part.profile().items():
                if value.shape[1] == len(keys):
                    profile |= {f"{key}: {name}": value[:, [index]] for index, key in enumerate(keys)}
                else:
                    profile[f"{', '.join(map(str, keys))}: {name}"] = value
        return profile


def holds_words(data: Sequences, column: int = 0) -> bool:
    """Whether a column is words. One that is mostly numerals is numbers with a typo, which `Gaussian` goes on to name."""
    numerals = [str(word).strip().lstrip("+-.")[:1].isdigit() for word in data.levels.get(column, ())]
    return 2 * sum(numerals) < len(numerals)


def default_emission(data: Sequences) -> Emission:
    """`Categorical` for one column of words, and `Gaussian` for all other data."""
    return Categorical() if data.n_columns == 1 and holds_words(data) else Gaussian()


def text_columns(emission: Emission, names: Sequence[str] | None, width: int) -> frozenset[int]:
    """The positions of the columns in which a fitted emission's symbols are text."""
    if isinstance(emission, HasParts):
        parts = emission.column_parts(names, width)
        return frozenset(places[own] for part, places in parts for own in text_columns(part, None, len(places)))
    if isinstance(emission, GeneralisedLinear) and emission.symbols is not None:
        return frozenset(emission.target_places(names, width) if emission.symbols.dtype.kind == "U" else ())
    cells = np.atleast_1d(emission.symbols[0]).tolist() if isinstance(emission, HasSymbols) else []
    return frozenset(place for place, cell in enumerate(cells) if isinstance(cell, str))

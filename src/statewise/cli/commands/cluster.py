"""`statewise cluster`."""

from typing import Annotated

from cyclopts import Parameter

import statewise
from statewise.cli.options import OUTPUT, READING, Files, Output, Reading
from statewise.cli.options.lists import Names, items
from statewise.cli.options.modelling import DESIGN, MODEL, Design
from statewise.cli.options.output import model_destination
from statewise.cli.options.reading import load_model
from statewise.cli.parts import Part
from statewise.errors import InputError

EXAMPLES = ("runs/", "fleet.csv --by machine --clusters 3 --inputs site --save kinds.json", "new/ --model kinds.json")


def run(
    files: Files,
    /,
    *,
    clusters: Annotated[int | None, Parameter(group=MODEL)] = None,
    states: Annotated[int | None, Parameter(group=MODEL)] = None,
    lags: Annotated[int, Parameter(group=MODEL)] = 0,
    inputs: Annotated[Names, Parameter(group=MODEL, metavar="COLUMNS")] = (),
    save: Annotated[str | None, Parameter(metavar="MODEL")] = None,
    model: Annotated[str | None, Parameter(metavar="MODEL")] = None,
    design: Design = DESIGN,
    reading: Reading = READING,
    output: Output = OUTPUT,
) -> None:
    """Group whole sequences that behave alike.

    Args:
        clusters: How many groups; by default chosen by BIC.
        states: How many states each group has; by default chosen by BIC.
        lags: How many earlier rows each row depends on.
        inputs: Columns whose first row says which group is likely.
        save: Keep the model in this file.
        model: Assign the sequences to the groups of this saved model, and fit nothing.
    """
    destination = output.beside(*files, *([] if model is None else [model]))
    model_path = None if save is None else model_destination(save, *files, result=destination.path)
    if model is None:
        data, columns = reading.read(files), items(inputs)
        emitted = data.select([name for name in data.columns or () if name not in columns]) if columns else data
        each = statewise.HMM(states, **design.arguments(emitted, lags))
        fitted = statewise.Clusterer(each, clusters, inputs=columns or None, random_state=design.seed)
        fitted.fit(data, reading.label_column)
        reading.keep_in(fitted.model_, data)
        if model_path is not None:
            fitted.save(model_path)
    elif (clusters, states, lags, inputs, save, design) != (None, None, 0, (), None, DESIGN):
        raise InputError("--model fits nothing, so it takes neither --save nor the settings of a model")
    else:
        fitted = load_model(model, "Clusterer")
        data = reading.read(files, fitted.model_)

    import polars as pl

    from statewise.cli import rows
    from statewise.prepare.recipes import as_modelled

    shares, names = fitted.predict_proba(data), pl.Series("cluster", fitted.clusters_, strict=False)
    places = shares.argmax(axis=1)
    sizes = pl.DataFrame([names, pl.Series("sequences", [(places == place).sum() for place in range(len(names))])])
    sequences = rows.sequence_names(as_modelled(fitted.model_.steps_, data))
    table = rows.side_by_side([sequences, names.gather(places), *rows.probability_columns(fitted.clusters_, shares)])
    destination.write(Part("clusters", sizes, "Clusters"), Part("sequences", table, "Sequences"))

"""`statewise decode`."""

import statewise
from statewise.cli.options import OUTPUT, READING, Files, ModelFile, Output, Reading
from statewise.cli.options.large import LARGE, Large
from statewise.cli.options.modelling import Threads, checked_threads
from statewise.cli.options.reading import load_model
from statewise.cli.parts import Part
from statewise.errors import InputError

EXAMPLES = ("pump.json examples/pump.csv -o states.csv", "pump.json today.csv --segments")


def run(
    model: ModelFile,
    files: Files,
    /,
    *,
    segments: bool = False,
    probabilities: bool = False,
    filter: bool = False,
    threads: Threads = None,
    reading: Reading = READING,
    output: Output = OUTPUT,
    large: Large = LARGE,
) -> None:
    """Give each row its most likely state under a saved model.

    Args:
        segments: List the segments instead of the rows.
        probabilities: Add each state's probability.
        filter: Use only the rows so far, as a live stream would.
    """
    labels = reading.label_column
    if segments and (probabilities or filter):
        raise InputError("--segments cannot go with --probabilities or --filter, which are about single rows")
    if filter and labels:
        raise InputError("--filter takes no labels")
    destination = output.beside(model, *files)
    fitted = load_model(model, "HMM", "Segmenter")
    fitted.n_jobs = checked_threads(threads)
    with large.opened(files, reading, fitted) as scan:
        if scan is not None:
            from statewise.cli.scans import write_tables

            if isinstance(fitted, statewise.Segmenter):
                fitted = fitted.decoder()
            if filter:
                raise InputError("--filter needs the data in memory, and these files are read a piece at a time")
            if segments:
                write_tables(destination, scan.segments(fitted, labels))
            else:
                write_tables(destination, scan.per_row(fitted, labels, states=True, probabilities=probabilities))
            return
    data = reading.read(files, fitted)

    from statewise.cli import rows
    from statewise.cli.accounts import segments_of
    from statewise.learn.labels import names_array
    from statewise.prepare.recipes import as_modelled

    if segments:
        destination.write(segments_of(fitted, data, labels))
        return
    modelled = as_modelled(fitted.steps_, data)
    if filter:
        chances = rows.stacked(fitted.filter(data), modelled)
        path = names_array(fitted.states_)[chances.argmax(axis=1)]
    else:
        path = rows.stacked(fitted.predict(data, labels), modelled)
        chances = rows.stacked(fitted.predict_proba(data, labels), modelled) if probabilities else path
    columns = [
        rows.cell_column("state", path),
        *(rows.probability_columns(fitted.states_, chances) if probabilities else []),
    ]
    destination.write(Part("rows", rows.row_places(modelled).hstack(columns)))

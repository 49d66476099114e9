"""`statewise score`."""

from typing import Literal

from statewise.cli.options import OUTPUT, READING, Files, ModelFile, Output, Reading
from statewise.cli.options.large import LARGE, Large
from statewise.cli.options.modelling import Threads, checked_threads
from statewise.cli.options.reading import load_model
from statewise.cli.parts import Part
from statewise.errors import InputError

EXAMPLES = ("pump.json examples/pump.csv", "model.json runs/ --per sequence --format csv")


def run(
    model: ModelFile,
    files: Files,
    /,
    *,
    per: Literal["all", "sequence", "row"] = "all",
    threads: Threads = None,
    reading: Reading = READING,
    output: Output = OUTPUT,
    large: Large = LARGE,
) -> None:
    """Say how likely data is under a saved model, as a natural log.

    Args:
        per: One figure for all the data, or one for each sequence or row.
    """
    destination = output.beside(model, *files)
    fitted = load_model(model)
    fitted.n_jobs = checked_threads(threads)

    import polars as pl

    from statewise.cli import rows
    from statewise.prepare.recipes import as_modelled

    with large.opened(files, reading, fitted) as scan:
        if scan is None:
            data = reading.read(files, fitted)
            modelled = as_modelled(fitted.steps_, data)
            if per == "row":
                by_row = pl.Series("log_likelihood", rows.stacked(fitted.score_samples(data), modelled))
                destination.write(Part("scores", rows.row_places(modelled).hstack([by_row])))
                return
            names, lengths = rows.sequence_names(modelled), rows.real_lengths(modelled)
            scores = fitted.score_sequences(data)
        elif per == "row":
            raise InputError("--per row needs the data in memory, and these files are read a piece at a time")
        else:
            names, lengths, scores = scan.names, scan.lengths, fitted.score_sequences(scan)
    table = pl.DataFrame({"rows": lengths, "log_likelihood": scores})
    first = names if per == "sequence" else pl.Series("sequences", [len(names)])
    table = (table if per == "sequence" else table.sum()).insert_column(0, first)
    destination.write(Part("scores", table.with_columns(per_row=pl.col("log_likelihood") / pl.col("rows"))))

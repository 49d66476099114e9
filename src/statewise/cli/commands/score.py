"""`statewise score`."""

from typing import Literal

from statewise.cli.options import OUTPUT, READING, Files, ModelFile, Output, Reading
from statewise.cli.options.modelling import Threads, checked_threads
from statewise.cli.options.output import Part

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
) -> None:
    """Say how likely data is under a saved model, as a natural log.

    Args:
        per: One figure for all the data, or one for each sequence or row.
    """
    destination = output.beside(model, *files)
    fitted, data = reading.read_for(model, files)
    fitted.n_jobs = checked_threads(threads)

    import polars as pl

    from statewise.cli import rows

    modelled = rows.as_modelled(fitted, data)
    if per == "row":
        scores = pl.Series("log_likelihood", rows.stacked(fitted.score_samples(data), modelled))
        table = rows.row_places(modelled).hstack([scores])
    else:
        table = pl.DataFrame({"rows": rows.real_lengths(modelled), "log_likelihood": fitted.score_sequences(data)})
        first = rows.sequence_names(modelled) if per == "sequence" else pl.Series("sequences", [len(modelled)])
        table = (table if per == "sequence" else table.sum()).insert_column(0, first)
        table = table.with_columns(per_row=pl.col("log_likelihood") / pl.col("rows"))
    destination.write(Part("scores", table))

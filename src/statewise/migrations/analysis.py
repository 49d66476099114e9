"""Format 1 held a fit's notes in one dictionary, `facts_`. They are now two typed records."""

from statewise.storage import Record, migration


@migration("HMM")
def _facts(old: Record) -> None:
    from statewise.analysis.checks import DataChecks
    from statewise.learn.record import FitRecord

    if (facts := old.fitted.pop("facts_", None)) is None:
        return

    def kept(*names: str) -> dict:
        return {name: facts[name] for name in names if name in facts}

    of_search = kept("rows", "sequences", "starts", "agreement", "collapsed", "chosen", "capped")
    of_data = kept("columns", "flicker", "alike", "residuals", "averages", "trending")
    old.fitted["fit_record_"] = FitRecord(
        state_rows=facts.get("state rows"), sticky=facts.get("steadied", False), **of_search
    )
    old.fitted["data_checks_"] = DataChecks(state_rows=facts.get("checked state rows"), **of_data)

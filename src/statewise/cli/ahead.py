"""Which models `sample` and `forecast` can carry on without data."""

from statewise.errors import InputError
from statewise.hmm import HMM


def require_no_inputs(model: HMM, command: str, *, from_start: bool = False) -> None:
    """Refuse a model that needs values for the rows to come. Inputs on the start count only `from_start`."""
    view = model.view()
    needs = {
        "times": view.chain.takes_times,
        "inputs": "inputs" in view.chain.learned or (from_start and view.chain.start_inputs is not None),
        "predictors": view.emission.takes_inputs,
    }
    if needed := " and ".join(name for name, is_needed in needs.items() if is_needed):
        raise InputError(
            f"this model needs the {needed} of the rows to come, which the command cannot take. "
            f"Give them in Python: sw.load(path).{command}(..., inputs=frame)"
        )

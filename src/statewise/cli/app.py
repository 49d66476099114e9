"""The list of commands. Each is the function `run` in the module of its name, whose docstring is its help."""

import importlib
from collections.abc import Sequence
from contextlib import suppress

from cyclopts import App, ArgumentCollection, CycloptsError, Parameter

import statewise
from statewise.errors import InputError

# "life fit" is commands/life_fit.py, and FAMILIES has the help for its first word.
COMMANDS = (
    "segment",
    "fit",
    "decode",
    "score",
    "show",
    "forecast",
    "sample",
    "select",
    "cluster",
    "evaluate",
    "monitor fit",
    "monitor check",
    "monitor accept",
    "diagnose add",
    "diagnose run",
    "life features",
    "life fit",
    "life predict",
    "watch",
)
FAMILIES = {
    "monitor": "Learn healthy behaviour, and check logs against it.",
    "diagnose": "Build a library of faults, and name the fault in a recording.",
    "life": "Learn and predict the remaining life of machines.",
}


def _refuse_fractions(app: App, commands: Sequence[str], arguments: ArgumentCollection) -> None:
    """Cyclopts would round 2.6 to 3 where a whole number belongs."""
    for argument in arguments:
        for token in argument.tokens if argument.hint in (int, int | None) else ():
            fraction = 0.0
            with suppress(ValueError):  # Cyclopts refuses what is no number
                fraction = float(token.value) % 1
            if fraction:
                raise InputError(f"{token.keyword or argument.name} must be a whole number, not {token.value!r}")


def build_app() -> App:
    """The program with all its commands."""
    app = App(
        name="statewise",
        help="Find the hidden states in a sensor log, or in any other sequence.",
        help_epilogue="Example:\n  statewise segment examples/pump.csv\n\nstatewise COMMAND --help lists its options.",
        help_format="plaintext",  # the other formats import a parser, which doubles the time that help takes
        version=statewise.__version__,
        default_parameter=Parameter(negative=(), json_list=False),
        config=_refuse_fractions,
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    for place, command in enumerate(COMMANDS):
        module = importlib.import_module(f"statewise.cli.commands.{command.replace(' ', '_')}")
        family, _, name = command.rpartition(" ")
        if family and family not in app:
            app.command(App(name=family, help=FAMILIES[family], sort_key=place))
        examples = "".join(f"\n  statewise {command} {example}" for example in module.EXAMPLES)
        parent = app[family] if family else app
        parent.command(module.run, name=name, sort_key=place, help_epilogue=f"Examples:{examples}")
    return app


def dispatch(arguments: Sequence[str]) -> None:
    """Run the command that the arguments name."""
    try:
        build_app()(arguments, exit_on_error=False, print_error=False)
    except CycloptsError as error:
        raise InputError(" ".join(str(error).split())) from error

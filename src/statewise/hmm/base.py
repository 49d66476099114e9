from statewise.model import UnfittedError  # noqa

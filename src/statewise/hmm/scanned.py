from statewise.model import Scanned  # noqa

"""Moved to `statewise.io.options`."""


class ReadOptions:
    """Stands in for `statewise.io.options.ReadOptions` without importing NumPy."""

    @staticmethod
    def of(model: object):  # type: ignore[no-untyped-def]
        """See there."""
        from statewise.io.options import ReadOptions

        return ReadOptions.of(model)

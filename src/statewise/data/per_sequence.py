"""The list that holds a result for each sequence."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np


class PerSequence(list[np.ndarray]):
    """A list, except that NumPy can join several of them whose items differ in length, as `cross_val_predict` does."""

    def __array_function__(
        self, function: Callable[..., object], types: object, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> object:
        lists = args[0] if function is np.concatenate else None
        if isinstance(lists, list | tuple) and all(isinstance(each, PerSequence) for each in lists):
            items = [item for each in lists for item in each]
            if len({len(item) for item in items}) > 1 and kwargs.get("axis", 0) == 0 and len(args) == 1:
                return np.fromiter(items, object, len(items))
        return np.empty(0).__array_function__(function, (np.ndarray,), args, kwargs)

"""Moved to `statewise.names`."""

from statewise.names import (
    NamedColumns,
    Names,
    feature_names,
    find_columns,
    folded,
    listed,
    name_list,
    quoted,
    require_distinct,
)

__all__ = [
    "NamedColumns",
    "Names",
    "feature_names",
    "find_columns",
    "folded",
    "listed",
    "name_list",
    "quoted",
    "require_distinct",
]

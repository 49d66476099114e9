"""The one reader of files, scans and live rows.

The rules are in `spelling` (missing values and numbers), `dates` and `sampling` (the time step and gaps). `cleaning`
and `times` apply them to whole columns, for files (`sources`) and scans (`parquet`). `live` and `live_clock` apply
them a cell at a time. The rules and the live reader do not import Polars, whose memory a small machine cannot spare.
"""

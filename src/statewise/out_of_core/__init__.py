"""Data larger than memory: Parquet files read a piece at a time, on this machine or on a Dask cluster."""

from statewise.out_of_core.scanning import Scan, scan
from statewise.out_of_core.tables import Tables

__all__ = ["Scan", "Tables", "scan"]

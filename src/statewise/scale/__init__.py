"""Data larger than memory: Parquet files read a piece at a time, on this machine or on a Dask cluster."""

from statewise.scale.scanning import Scan, scan
from statewise.scale.tables import Tables

__all__ = ["Scan", "Tables", "scan"]

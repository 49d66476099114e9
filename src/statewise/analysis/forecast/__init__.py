"""Forecasts of states and rows."""

from statewise.analysis.forecast.result import Forecast, forecast

__all__ = ["Forecast", "forecast"]

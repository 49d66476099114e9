"""Forecasts of states and rows."""

from statewise.results.forecast.result import Forecast, forecast

__all__ = ["Forecast", "forecast"]

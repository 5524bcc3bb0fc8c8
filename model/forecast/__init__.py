"""Forecasting a measurement from sparse visit tables, with a pretrained language model."""

"""Delphi-2M as it was published."""

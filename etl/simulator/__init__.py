"""Simulated health systems. The diseases are real; the rates and links are only plausible."""

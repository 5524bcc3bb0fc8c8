"""Sources to MEDS events, tokens and splits, in SQL; and a simulator of health systems."""

"""How well risks at a cut-off foretell a later window, within age and sex.

A case gets the outcome in the window. A control does not, or dies first. Someone lost to
follow-up is neither, and others in the stratum stand in for them by weight.
"""

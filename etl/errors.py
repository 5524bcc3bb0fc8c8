"""What goes wrong when records are read."""


class ExtractError(Exception):
    """An extract cannot be used. The message names the cause and never a patient's value."""

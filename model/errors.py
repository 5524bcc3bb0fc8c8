"""What goes wrong when a model is trained or used."""


class ModelError(Exception):
    """A bundle, or a request to one, cannot be served. The message says why."""

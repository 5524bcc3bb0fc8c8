"""The errors that users see. None holds a patient's id or value."""

from collections.abc import Iterator
from contextlib import contextmanager

from etl.errors import ExtractError
from model.errors import ModelError


class CastaliaError(Exception):
    exit_status = 2


class InputError(CastaliaError):
    """A bad call, site file, extract or bundle."""


class GateFailed(CastaliaError):
    """The data were read, and a gate refused them."""

    exit_status = 3


@contextmanager
def as_input_errors() -> Iterator[None]:
    try:
        yield
    except (ExtractError, ModelError, OSError) as error:
        raise InputError(str(error)) from None

"""Exceptions and warnings. Each message gives the cause and the remedy."""


class Error(Exception):
    """A capture cannot be opened, or turned into what was asked for."""


class SettingError(Error, ValueError):
    """An argument is wrong in itself, whatever the capture holds."""


class InputError(Error):
    """An input is absent, damaged or of the wrong kind."""


class UnavailableError(Error):
    """The capture lacks what the request needs, such as timestamps or its binaries."""


class TraceWarning(UserWarning):
    """Something that the user of a result should know about it."""


class GapWarning(TraceWarning):
    """Some of the trace was lost or could not be followed, so the result lacks it."""

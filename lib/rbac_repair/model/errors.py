"""Every error that the library raises."""

from rbac_repair.model.command import Speller, Text, spelled


class Error(Exception):
    """Base class. The message names the cause and never holds a credential."""

    def __init__(self, message: Text = "") -> None:
        super().__init__(spelled(message))
        self.message = message

    def spelled(self, spell: Speller) -> str:
        """The message, with each suggested command as `spell` writes it."""
        return spelled(self.message, spell)


class InputError(Error):
    """An argument, a setting or a file is wrong."""


class ClusterError(Error):
    """The cluster did not do what was asked."""


class UnreachableError(ClusterError):
    """No usable answer came in time."""


class ApiError(ClusterError):
    """The API server answered with a failure."""

    def __init__(self, message: Text, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class RefusedError(ApiError):
    """The API server does not accept the caller's credentials, or the caller lacks a permission."""


class ConflictError(ApiError):
    """Someone else changed the object between our read and our write."""


class AdmissionError(ApiError):
    """A webhook or an admission policy refuses our write."""

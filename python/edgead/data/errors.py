"""Errors, by whose fault they are. Each message names the cause and the remedy."""


class EdgeadError(Exception):
    """Something the user can put right. The command line prints it and exits with status 2."""


class ConfigError(EdgeadError, ValueError):
    """An option or a configuration file is wrong."""


class DataError(EdgeadError, ValueError):
    """A table or a row cannot be used as it is."""


class ModelError(EdgeadError, ValueError):
    """A model file is damaged, too new, or of the wrong kind."""


class PayloadError(EdgeadError):
    """One message is unusable. A gateway counts it under `reason` and carries on."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason

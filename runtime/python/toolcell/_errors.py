"""Faults that the host must act on. A script's own faults are in its result."""


class Error(Exception):
    """The base of toolcell's exceptions."""


class AuditError(Error):
    """A line of the audit trail was not written, so what it records was not done."""


class Busy(Error):
    """The runtime's budget of sessions or memory stayed full. Nothing is lost: try again."""


class SessionError(Error):
    """The session is closed, already runs a cell, or has none to resume."""


class CheckpointError(Error):
    """A session cannot be saved or restored. The message names the cause."""


class Diverged(CheckpointError):
    """The script did not do on replay what it did when it was recorded."""


class JournalFull(CheckpointError):
    """The session goes on, but has outgrown what the policy lets a checkpoint hold."""


class CatalogError(Error, ValueError):
    """A function or a definition cannot be a tool."""


class PolicyError(Error, ValueError):
    """A policy cannot be read, or a limit is out of range."""


class ConfigError(Error, ValueError):
    """An `mcpServers` file cannot be read."""


class SearchError(Error, ValueError):
    """A query or a pattern is invalid or too long."""


class FileError(Error, OSError):
    """A scratch file cannot be read or written."""

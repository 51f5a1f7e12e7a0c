"""The `dbclust` command."""

from dbclust.cli.commands import main

__all__ = ["main"]

"""Clustering as SQL table functions."""

from dbclust.connection import connect, register
from dbclust.errors import DbclustError

__all__ = ["DbclustError", "connect", "register"]

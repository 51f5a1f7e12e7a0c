"""Stops in tracks."""

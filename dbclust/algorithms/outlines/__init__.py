"""Shapes around clusters."""

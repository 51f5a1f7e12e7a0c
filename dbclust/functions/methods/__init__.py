"""The clustering methods' declarations, one a module."""

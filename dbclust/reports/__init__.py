"""The functions that choose parameters and describe results."""

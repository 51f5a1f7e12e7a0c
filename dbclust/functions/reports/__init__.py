"""The declarations of the functions that choose parameters and describe results."""

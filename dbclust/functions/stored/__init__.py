"""The declarations of the functions that make or read a stored model or index."""

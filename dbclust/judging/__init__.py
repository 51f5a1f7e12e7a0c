"""The functions that choose parameters and judge results, between a request and the algorithms."""

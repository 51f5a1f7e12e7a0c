"""A short conjunction of conditions that picks out one cluster, chosen for its F1."""

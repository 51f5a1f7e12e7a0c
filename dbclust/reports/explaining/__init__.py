"""What `cluster_profile` and `cluster_rules` share: passes over all columns of labelled rows, on any engine."""

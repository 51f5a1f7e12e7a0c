"""Methods that describe each cluster by a centre, and the steps that they share."""

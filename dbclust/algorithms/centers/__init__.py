"""The steps that the centre-based methods share."""

"""From source columns to points: choice, encoding, scaling, missing rows. The same on every engine."""

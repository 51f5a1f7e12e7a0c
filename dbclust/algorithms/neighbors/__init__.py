"""Who is near whom. Methods ask through `search`, `queries` and `lookup`; the rest is how they are answered."""

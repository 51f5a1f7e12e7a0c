"""Communities of a weighted graph, by the Leiden algorithm (Traag, Waltman and van Eck 2019)."""

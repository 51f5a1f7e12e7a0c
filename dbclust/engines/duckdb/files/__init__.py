"""The one way in which a path is read, for SQL, Python and the command line."""

"""Writing a method's labels into the table that they describe."""

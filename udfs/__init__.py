"""The UDFs that the SQL plans call: Arrow in, Arrow out."""

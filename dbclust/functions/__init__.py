"""What each function is called, takes and gives, and the checks of a call against that."""

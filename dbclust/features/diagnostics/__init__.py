"""Where the features would be a guess: what shows it, and the options that settle it."""

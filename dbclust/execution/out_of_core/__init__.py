"""Tables over the memory budget, as passes over blocks of rows. Nothing here knows which engine holds them."""

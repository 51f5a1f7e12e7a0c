"""`RadiusSearch` on a grid or a k-d tree (`by_walk`), and on matrix products (`by_products`)."""

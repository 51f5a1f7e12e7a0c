"""`NearestSearch` on a k-d tree (`by_tree`) and on matrix products (`by_products`), with their kernels."""

"""The metrics, and the kernels that measure them."""

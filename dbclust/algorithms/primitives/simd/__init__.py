"""Several values as one, for kernels: types and operations that Numba lacks, written with its `intrinsic`."""

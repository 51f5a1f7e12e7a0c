"""The building blocks of all kernels: compilation, vector types, sorting, segments and exact sums."""

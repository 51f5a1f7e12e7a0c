"""Times dbclust beside its peers. Run `python -m benchmarks --help`."""

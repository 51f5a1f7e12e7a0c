"""A made-up method with a model and a metric of its own, written as docs/architecture.md says to write one."""

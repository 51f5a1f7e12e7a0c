"""Whether new rows are like those that a model was fitted on. No engine is needed."""

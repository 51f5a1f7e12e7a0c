"""The fitted transforms between a row in the user's units and the point that a method measures.

`steps` has each transform with the passes that fit it, `fitting` picks those that a call asks for, and `pipeline`
applies them. Memory, blocks, Spark and prediction all go through these.
"""

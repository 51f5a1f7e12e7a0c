"""Models as tables: fitting one, storing and checking it, and labelling rows with it. No engine is needed."""

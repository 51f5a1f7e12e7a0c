"""The stored model of the methods that have no centres: the rows themselves, with their labels."""

"""DBSCAN on more rows than fit in memory, as steps that any engine can run.

`cut` divides space from a sample, and routes rows to tiles. `crowds` deals with places too full for any tile.
`slabs` stands in for both where the rows are stored in order along an axis.
`tiles` clusters one tile, and merges the clusters that tiles share. The labels are those of one block.
"""

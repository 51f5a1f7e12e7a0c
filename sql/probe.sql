-- typeof() folds to a constant, and struct_extract() needs its key in order to be bound: so the UDF that
-- gives the key runs at bind time. A column's name shows in the type of a struct that holds it,
-- and its type is taken from a list's, since typeof() does not fold for a column that is a bare NULL.
(SELECT struct_extract({'seen': true}, _dbclust_describe(
    $option, [UNPACK(typeof(struct_pack(COLUMNS(*))))], [UNPACK(typeof([COLUMNS(*)]))]
)) FROM $relation WHERE false)

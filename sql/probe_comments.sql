-- The comments on a table's columns, which tell how `label` wrote them. While a statement is bound, only a scalar
-- function can be asked, and the only one that shows them is json_serialize_plan(), for a plan that writes to the
-- table. That plan is never run. For anything but a table, the answer is an error's text.
struct_extract({'seen': true}, _dbclust_note_comments(json_serialize_plan($insert)))

-- About 2,000 values of each text column, from all over the table, to see whether they are numbers.
(SELECT [$lists] FROM numbered WHERE hash(row_no) % (SELECT count(*) FROM numbered) < 2000)

-- A digest of the rows that does not depend on their order. It is stored, so it must mean the same in every
-- release of DuckDB, which hash() does not promise: it rests on the floats' bits, whole numbers and MD5.
-- The product ties a row's values together, so that swapping a value between two rows shows.
SELECT md5(concat(sum(('0x' || left(digest, 15))::BIGINT)))::UUID AS fingerprint
FROM (
    SELECT md5(concat_ws(' ', count(*), sum(bits), sum((bits >> 32) * (bits & 4294967295::UBIGINT)) $names)) AS digest
    FROM (SELECT *, $bits AS bits FROM $rows)
    GROUP BY $grouping
)

SET TRANSACTION READ ONLY;

SELECT *
FROM (SELECT *
FROM t) AS dq_source
WHERE false;

SELECT CAST(EXTRACT(year FROM placed) AS INTEGER) AS dq_0,
  count(*) AS dq_1,
  count(*) AS dq_2,
  count(*) - count(status) AS dq_3,
  count(CASE WHEN (((COLLATE(status, 'case_sensitive') || '|') NOT IN ('paid|')) AND status IS NOT NULL) THEN 1 END) AS dq_4,
  count(CASE WHEN (placed > CAST('2026-03-01 00:00:00' AS TIMESTAMP)) THEN 1 END) AS dq_5,
  count(CASE WHEN (placed > CAST('2026-03-01 00:00:00' AS TIMESTAMP) AND CASE WHEN (lower(CAST(total AS VARCHAR(4096))) != 'nan') THEN total END IS NULL) THEN 1 END) AS dq_6,
  count(CASE WHEN (placed > CAST('2026-03-01 00:00:00' AS TIMESTAMP) AND total < CAST('0.0' AS DOUBLE PRECISION) AND CASE WHEN (lower(CAST(total AS VARCHAR(4096))) != 'nan') THEN total END IS NOT NULL) THEN 1 END) AS dq_7,
  count(*) - count(CASE WHEN (lower(CAST(total AS VARCHAR(4096))) != 'nan') THEN total END) AS dq_8,
  avg(CAST(CASE WHEN (lower(CAST(total AS VARCHAR(4096))) != 'nan') THEN total END AS DOUBLE PRECISION)) AS dq_9,
  count(*) - count(placed) AS dq_10
FROM t GROUP BY CAST(EXTRACT(year FROM placed) AS INTEGER)
 LIMIT 20001;

SELECT anon_1.dq_0, sum(anon_1.dq_1) AS sum_1
FROM (SELECT CAST(EXTRACT(year FROM placed) AS INTEGER) AS dq_0,
  count(*) AS dq_1
FROM t
WHERE placed IS NOT NULL GROUP BY CAST(EXTRACT(year FROM placed) AS INTEGER), placed
HAVING count(*) > 1) AS anon_1 GROUP BY anon_1.dq_0;

SELECT status AS unexpected_values, placed AS dq_key_0
FROM (SELECT COLLATE(status, 'case_sensitive') AS status, CASE WHEN (lower(CAST(total AS VARCHAR(4096))) != 'nan') THEN total END AS total, placed AS placed
FROM t
WHERE CAST(EXTRACT(year FROM placed) AS INTEGER) = 2026) AS anon_1
WHERE status IS NOT NULL AND ((status || '|') NOT IN ('paid|'))
 LIMIT 20;

SELECT total AS unexpected_values, placed AS dq_key_0
FROM (SELECT COLLATE(status, 'case_sensitive') AS status, CASE WHEN (lower(CAST(total AS VARCHAR(4096))) != 'nan') THEN total END AS total, placed AS placed
FROM t
WHERE CAST(EXTRACT(year FROM placed) AS INTEGER) = 2026 AND placed > CAST('2026-03-01 00:00:00' AS TIMESTAMP)) AS anon_1
WHERE total IS NOT NULL AND total < CAST('0.0' AS DOUBLE PRECISION)
 LIMIT 20;

SELECT anon_1.dq_rank, anon_1.total
FROM (SELECT row_number() OVER (ORDER BY total) - 1 AS dq_rank,
  total
FROM (SELECT CASE WHEN (lower(CAST(total AS VARCHAR(4096))) != 'nan') THEN total END AS total
FROM t
WHERE CAST(EXTRACT(year FROM placed) AS INTEGER) = 2026) AS anon_2
WHERE total IS NOT NULL) AS anon_1
WHERE anon_1.dq_rank IN (1);

SELECT placed AS unexpected_values, dq_counted.dq_key_0
FROM (SELECT placed, count(*) OVER (PARTITION BY placed) AS _num_rows, placed AS dq_key_0
FROM (SELECT *
FROM (SELECT COLLATE(status, 'case_sensitive') AS status, CASE WHEN (lower(CAST(total AS VARCHAR(4096))) != 'nan') THEN total END AS total, placed AS placed
FROM t
WHERE CAST(EXTRACT(year FROM placed) AS INTEGER) = 2026) AS anon_2
WHERE placed IS NOT NULL) AS anon_1) AS dq_counted
WHERE placed IS NOT NULL AND dq_counted._num_rows >= 2
 LIMIT 20;

SELECT dq_marked.dq_part_0 AS dq_0,
  count(CASE WHEN (dq_marked.dq_part_1 >= 2 AND dq_marked.dq_part_2 >= 2) THEN 1 END) AS dq_1,
  count(CASE WHEN (dq_marked.dq_part_1 >= 2) THEN 1 END) AS dq_2,
  count(CASE WHEN (dq_marked.dq_part_2 >= 2) THEN 1 END) AS dq_3
FROM (SELECT CAST(EXTRACT(year FROM placed) AS INTEGER) AS dq_part_0,
  CASE WHEN (((COLLATE(status, 'case_sensitive') || '|') NOT IN ('paid|')) AND status IS NOT NULL) THEN 2 WHEN (status IS NOT NULL) THEN 1 ELSE 0 END AS dq_part_1,
  CASE WHEN (placed > CAST('2026-03-01 00:00:00' AS TIMESTAMP) AND total < CAST('0.0' AS DOUBLE PRECISION) AND CASE WHEN (lower(CAST(total AS VARCHAR(4096))) != 'nan') THEN total END IS NOT NULL) THEN 2 WHEN (placed > CAST('2026-03-01 00:00:00' AS TIMESTAMP) AND CASE WHEN (lower(CAST(total AS VARCHAR(4096))) != 'nan') THEN total END IS NOT NULL) THEN 1 ELSE 0 END AS dq_part_2
FROM t
WHERE CAST(EXTRACT(year FROM placed) AS INTEGER) = 2026) AS dq_marked
WHERE dq_marked.dq_part_1 = 2 OR dq_marked.dq_part_2 = 2 GROUP BY dq_marked.dq_part_0;

SELECT count(*) AS dq_0,
  count(*) AS dq_1,
  count(*) - count(status) AS dq_2,
  count(CASE WHEN (((COLLATE(status, 'case_sensitive') || '|') NOT IN ('paid|')) AND status IS NOT NULL) THEN 1 END) AS dq_3
FROM t;

SELECT status AS unexpected_values
FROM (SELECT COLLATE(status, 'case_sensitive') AS status, CASE WHEN (lower(CAST(total AS VARCHAR(4096))) != 'nan') THEN total END AS total, placed AS placed
FROM t) AS anon_1
WHERE status IS NOT NULL AND ((status || '|') NOT IN ('paid|'))
 LIMIT 20;

SELECT dq_flagged.status, dq_flagged.total, dq_flagged.placed, SUBSTRING('' || CASE WHEN (dq_flagged.dq_breaks_0 = 1) THEN '; expect_column_values_to_be_in_set(status)' ELSE '' END FROM 3 FOR 1073741824) AS dq_reasons
FROM (SELECT status, total, placed, CASE WHEN (((COLLATE(status, 'case_sensitive') || '|') NOT IN ('paid|')) AND status IS NOT NULL) THEN 1 ELSE 0 END AS dq_breaks_0
FROM t) AS dq_flagged
WHERE dq_flagged.dq_breaks_0 = 1;

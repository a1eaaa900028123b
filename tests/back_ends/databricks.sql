SELECT *
FROM (SELECT *
FROM t) AS dq_source
WHERE false;

DESCRIBE QUERY SELECT *
FROM (SELECT *
FROM t) AS dq_source;

SELECT EXTRACT(year FROM placed) AS dq_0,
  count(*) AS dq_1,
  count(*) AS dq_2,
  count(*) - count(status) AS dq_3,
  count(CASE WHEN ((status NOT IN ('paid')) AND status IS NOT NULL) THEN 1 END) AS dq_4,
  count(CASE WHEN (placed > TIMESTAMP_NTZ '2026-03-01 00:00:00') THEN 1 END) AS dq_5,
  count(CASE WHEN (placed > TIMESTAMP_NTZ '2026-03-01 00:00:00' AND CASE WHEN (NOT isnan(total)) THEN total END IS NULL) THEN 1 END) AS dq_6,
  count(CASE WHEN (placed > TIMESTAMP_NTZ '2026-03-01 00:00:00' AND total < 0.0e0 AND CASE WHEN (NOT isnan(total)) THEN total END IS NOT NULL) THEN 1 END) AS dq_7,
  count(*) - count(CASE WHEN (NOT isnan(total)) THEN total END) AS dq_8,
  avg(CAST(CASE WHEN (NOT isnan(total)) THEN total END AS DOUBLE)) AS dq_9,
  count(*) - count(placed) AS dq_10
FROM t GROUP BY EXTRACT(year FROM placed)
 LIMIT 20001;

SELECT anon_1.dq_0, sum(anon_1.dq_1) AS sum_1
FROM (SELECT EXTRACT(year FROM placed) AS dq_0,
  count(*) AS dq_1
FROM t
WHERE placed IS NOT NULL GROUP BY EXTRACT(year FROM placed), placed
HAVING count(*) > 1) AS anon_1 GROUP BY anon_1.dq_0;

DESCRIBE TABLE EXTENDED `spark_catalog`.`default`.`t`;

SELECT status AS unexpected_values, placed AS dq_key_0
FROM (SELECT status AS status, CASE WHEN (NOT isnan(total)) THEN total END AS total, placed AS placed
FROM t
WHERE EXTRACT(year FROM placed) = 2026) AS anon_1
WHERE status IS NOT NULL AND (status NOT IN ('paid'))
 LIMIT 20;

SELECT total AS unexpected_values, placed AS dq_key_0
FROM (SELECT status AS status, CASE WHEN (NOT isnan(total)) THEN total END AS total, placed AS placed
FROM t
WHERE EXTRACT(year FROM placed) = 2026 AND placed > TIMESTAMP_NTZ '2026-03-01 00:00:00') AS anon_1
WHERE total IS NOT NULL AND total < 0.0e0
 LIMIT 20;

SELECT anon_1.dq_rank, anon_1.total
FROM (SELECT row_number() OVER (ORDER BY total) - 1 AS dq_rank,
  total
FROM (SELECT CASE WHEN (NOT isnan(total)) THEN total END AS total
FROM t
WHERE EXTRACT(year FROM placed) = 2026) AS anon_2
WHERE total IS NOT NULL) AS anon_1
WHERE anon_1.dq_rank IN (1);

SELECT placed AS unexpected_values, dq_counted.dq_key_0
FROM (SELECT placed, count(*) OVER (PARTITION BY placed) AS _num_rows, placed AS dq_key_0
FROM (SELECT *
FROM (SELECT status AS status, CASE WHEN (NOT isnan(total)) THEN total END AS total, placed AS placed
FROM t
WHERE EXTRACT(year FROM placed) = 2026) AS anon_2
WHERE placed IS NOT NULL) AS anon_1) AS dq_counted
WHERE placed IS NOT NULL AND dq_counted._num_rows >= 2
 LIMIT 20;

SELECT dq_marked.dq_part_0 AS dq_0,
  count(CASE WHEN (dq_marked.dq_part_1 >= 2 AND dq_marked.dq_part_2 >= 2) THEN 1 END) AS dq_1,
  count(CASE WHEN (dq_marked.dq_part_1 >= 2) THEN 1 END) AS dq_2,
  count(CASE WHEN (dq_marked.dq_part_2 >= 2) THEN 1 END) AS dq_3
FROM (SELECT EXTRACT(year FROM placed) AS dq_part_0,
  CASE WHEN ((status NOT IN ('paid')) AND status IS NOT NULL) THEN 2 WHEN (status IS NOT NULL) THEN 1 ELSE 0 END AS dq_part_1,
  CASE WHEN (placed > TIMESTAMP_NTZ '2026-03-01 00:00:00' AND total < 0.0e0 AND CASE WHEN (NOT isnan(total)) THEN total END IS NOT NULL) THEN 2 WHEN (placed > TIMESTAMP_NTZ '2026-03-01 00:00:00' AND CASE WHEN (NOT isnan(total)) THEN total END IS NOT NULL) THEN 1 ELSE 0 END AS dq_part_2
FROM t
WHERE EXTRACT(year FROM placed) = 2026) AS dq_marked
WHERE dq_marked.dq_part_1 = 2 OR dq_marked.dq_part_2 = 2 GROUP BY dq_marked.dq_part_0;

SELECT count(*) AS dq_0,
  count(*) AS dq_1,
  count(*) - count(status) AS dq_2,
  count(CASE WHEN ((status NOT IN ('paid')) AND status IS NOT NULL) THEN 1 END) AS dq_3
FROM t;

SELECT status AS unexpected_values
FROM (SELECT status AS status, CASE WHEN (NOT isnan(total)) THEN total END AS total, placed AS placed
FROM t) AS anon_1
WHERE status IS NOT NULL AND (status NOT IN ('paid'))
 LIMIT 20;

SELECT dq_flagged.status, dq_flagged.total, dq_flagged.placed, substr('' || CASE WHEN (dq_flagged.dq_breaks_0 = 1) THEN '; expect_column_values_to_be_in_set(status)' ELSE '' END, 3) AS dq_reasons
FROM (SELECT status, total, placed, CASE WHEN ((status NOT IN ('paid')) AND status IS NOT NULL) THEN 1 ELSE 0 END AS dq_breaks_0
FROM t) AS dq_flagged
WHERE dq_flagged.dq_breaks_0 = 1;

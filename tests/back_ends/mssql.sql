SET TRANSACTION ISOLATION LEVEL SNAPSHOT;

SELECT TOP 20001 DATEPART(year, placed) AS dq_0,
  count_big(*) AS dq_1,
  count_big(*) AS dq_2,
  count_big(*) - count_big(status) AS dq_3,
  count_big(CASE WHEN ((((CAST(status AS NVARCHAR(200)) COLLATE Latin1_General_100_BIN2) + N'|') NOT IN (N'paid|')) AND status IS NOT NULL) THEN 1 END) AS dq_4,
  count_big(CASE WHEN (placed > CAST('2026-03-01T00:00:00' AS DATETIME2)) THEN 1 END) AS dq_5,
  count_big(CASE WHEN (placed > CAST('2026-03-01T00:00:00' AS DATETIME2) AND total IS NULL) THEN 1 END) AS dq_6,
  count_big(CASE WHEN (placed > CAST('2026-03-01T00:00:00' AS DATETIME2) AND total < 0.0e0 AND total IS NOT NULL) THEN 1 END) AS dq_7,
  count_big(*) - count_big(total) AS dq_8,
  avg(CAST(total AS DOUBLE PRECISION)) AS dq_9,
  count_big(*) - count_big(placed) AS dq_10
FROM t GROUP BY DATEPART(year, placed);

SELECT anon_1.dq_0, sum(anon_1.dq_1) AS sum_1
FROM (SELECT DATEPART(year, placed) AS dq_0,
  count_big(*) AS dq_1
FROM t
WHERE placed IS NOT NULL GROUP BY DATEPART(year, placed), placed
HAVING count_big(*) > 1) AS anon_1 GROUP BY anon_1.dq_0;

SELECT TOP 20 status AS unexpected_values, placed AS dq_key_0
FROM (SELECT CAST(status AS NVARCHAR(200)) COLLATE Latin1_General_100_BIN2 AS status, total AS total, placed AS placed
FROM t
WHERE DATEPART(year, placed) = 2026) AS anon_1
WHERE status IS NOT NULL AND ((status + N'|') NOT IN (N'paid|'));

SELECT TOP 20 total AS unexpected_values, placed AS dq_key_0
FROM (SELECT CAST(status AS NVARCHAR(200)) COLLATE Latin1_General_100_BIN2 AS status, total AS total, placed AS placed
FROM t
WHERE DATEPART(year, placed) = 2026 AND placed > CAST('2026-03-01T00:00:00' AS DATETIME2)) AS anon_1
WHERE total IS NOT NULL AND total < 0.0e0;

SELECT anon_1.dq_rank, anon_1.total
FROM (SELECT row_number() OVER (ORDER BY total) - 1 AS dq_rank,
  total
FROM (SELECT total AS total
FROM t
WHERE DATEPART(year, placed) = 2026) AS anon_2
WHERE total IS NOT NULL) AS anon_1
WHERE anon_1.dq_rank IN (1);

SELECT TOP 20 placed AS unexpected_values, dq_counted.dq_key_0
FROM (SELECT placed, count_big(*) OVER (PARTITION BY placed) AS _num_rows, placed AS dq_key_0
FROM (SELECT *
FROM (SELECT CAST(status AS NVARCHAR(200)) COLLATE Latin1_General_100_BIN2 AS status, total AS total, placed AS placed
FROM t
WHERE DATEPART(year, placed) = 2026) AS anon_2
WHERE placed IS NOT NULL) AS anon_1) AS dq_counted
WHERE placed IS NOT NULL AND dq_counted._num_rows >= 2;

SELECT dq_marked.dq_part_0 AS dq_0,
  count_big(CASE WHEN (dq_marked.dq_part_1 >= 2 AND dq_marked.dq_part_2 >= 2) THEN 1 END) AS dq_1,
  count_big(CASE WHEN (dq_marked.dq_part_1 >= 2) THEN 1 END) AS dq_2,
  count_big(CASE WHEN (dq_marked.dq_part_2 >= 2) THEN 1 END) AS dq_3
FROM (SELECT DATEPART(year, placed) AS dq_part_0,
  CASE WHEN ((((CAST(status AS NVARCHAR(200)) COLLATE Latin1_General_100_BIN2) + N'|') NOT IN (N'paid|')) AND status IS NOT NULL) THEN 2 WHEN (status IS NOT NULL) THEN 1 ELSE 0 END AS dq_part_1,
  CASE WHEN (placed > CAST('2026-03-01T00:00:00' AS DATETIME2) AND total < 0.0e0 AND total IS NOT NULL) THEN 2 WHEN (placed > CAST('2026-03-01T00:00:00' AS DATETIME2) AND total IS NOT NULL) THEN 1 ELSE 0 END AS dq_part_2
FROM t
WHERE DATEPART(year, placed) = 2026) AS dq_marked
WHERE dq_marked.dq_part_1 = 2 OR dq_marked.dq_part_2 = 2 GROUP BY dq_marked.dq_part_0;

SET TRANSACTION ISOLATION LEVEL READ COMMITTED;

SELECT count_big(*) AS dq_0,
  count_big(*) AS dq_1,
  count_big(*) - count_big(status) AS dq_2,
  count_big(CASE WHEN ((((CAST(status AS NVARCHAR(200)) COLLATE Latin1_General_100_BIN2) + N'|') NOT IN (N'paid|')) AND status IS NOT NULL) THEN 1 END) AS dq_3
FROM t;

SELECT TOP 20 status AS unexpected_values
FROM (SELECT CAST(status AS NVARCHAR(200)) COLLATE Latin1_General_100_BIN2 AS status, total AS total, placed AS placed
FROM t) AS anon_1
WHERE status IS NOT NULL AND ((status + N'|') NOT IN (N'paid|'));

SELECT dq_flagged.status, dq_flagged.total, dq_flagged.placed, substring(N'' + CASE WHEN (dq_flagged.dq_breaks_0 = 1) THEN N'; expect_column_values_to_be_in_set(status)' ELSE N'' END, 3, 1073741824) AS dq_reasons
FROM (SELECT status, total, placed, CASE WHEN ((((CAST(status AS NVARCHAR(200)) COLLATE Latin1_General_100_BIN2) + N'|') NOT IN (N'paid|')) AND status IS NOT NULL) THEN 1 ELSE 0 END AS dq_breaks_0
FROM t) AS dq_flagged
WHERE dq_flagged.dq_breaks_0 = 1;

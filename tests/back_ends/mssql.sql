SET TRANSACTION ISOLATION LEVEL SNAPSHOT;

SELECT TOP 20001 CAST(DATEPART(year, placed) AS INTEGER) AS dq_0,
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
FROM t GROUP BY CAST(DATEPART(year, placed) AS INTEGER);

SELECT dq_duplicates.dq_group_0, dq_duplicates.dq_group_1, dq_duplicates.dq_group_2, dq_duplicates.dq_group_3
FROM (SELECT dq_groups.dq_0 AS dq_group_0,
  row_number() OVER (PARTITION BY dq_groups.dq_0 ORDER BY dq_groups.dq_1) AS dq_group_1,
  sum(dq_groups.dq_1) OVER (PARTITION BY dq_groups.dq_0) AS dq_group_2,
  dq_groups.dq_1 AS dq_group_3
FROM (SELECT CAST(DATEPART(year, placed) AS INTEGER) AS dq_0,
  count_big(*) AS dq_1
FROM t
WHERE placed IS NOT NULL GROUP BY CAST(DATEPART(year, placed) AS INTEGER), placed
HAVING count_big(*) > 1) AS dq_groups) AS dq_duplicates
WHERE dq_duplicates.dq_group_1 <= 10 ORDER BY dq_duplicates.dq_group_1;

SELECT dq_ranks.dq_ranked_0, dq_ranks.dq_ranked_1, dq_ranks.dq_ranked_2, dq_ranks.dq_ranked_3
FROM (SELECT dq_values.dq_0 AS dq_ranked_0,
  dq_values.dq_1 AS dq_ranked_1,
  row_number() OVER (PARTITION BY dq_values.dq_0 ORDER BY dq_values.dq_1) - 1 AS dq_ranked_2,
  3 AS dq_ranked_3
FROM (SELECT CAST(DATEPART(year, placed) AS INTEGER) AS dq_0,
  total AS dq_1
FROM t) AS dq_values
WHERE dq_values.dq_1 IS NOT NULL) AS dq_ranks
WHERE CASE WHEN (abs(dq_ranks.dq_ranked_2 - 5.0000000000000000e-01 * (dq_ranks.dq_ranked_3 - 1)) < 1.5) THEN 1 END = 1;

SELECT dq_samples.dq_sample_0, dq_samples.dq_sample_1, dq_samples.dq_sample_2, dq_samples.dq_sample_3, dq_samples.dq_sample_4, dq_samples.dq_sample_5, dq_samples.dq_sample_6
FROM (SELECT dq_twins.dq_twin_0 AS dq_sample_0,
  dq_twins.dq_twin_1 * sum(dq_twins.dq_twin_1) OVER (PARTITION BY dq_twins.dq_twin_0 ORDER BY dq_twins.dq_twin_8 ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW) AS dq_sample_1,
  dq_twins.dq_twin_2 * sum(dq_twins.dq_twin_2) OVER (PARTITION BY dq_twins.dq_twin_0 ORDER BY dq_twins.dq_twin_8 ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW) AS dq_sample_2,
  dq_twins.dq_twin_3 * sum(dq_twins.dq_twin_3) OVER (PARTITION BY dq_twins.dq_twin_0 ORDER BY dq_twins.dq_twin_7, dq_twins.dq_twin_8 ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW) AS dq_sample_3,
  dq_twins.dq_twin_4 AS dq_sample_4,
  dq_twins.dq_twin_5 AS dq_sample_5,
  dq_twins.dq_twin_6 AS dq_sample_6
FROM (SELECT dq_placed.dq_0 AS dq_twin_0,
  dq_placed.dq_1 AS dq_twin_1,
  dq_placed.dq_2 AS dq_twin_2,
  CASE WHEN (sum(dq_placed.dq_3) OVER (PARTITION BY dq_placed.dq_0, dq_placed.dq_7) > 1) THEN dq_placed.dq_3 ELSE 0 END AS dq_twin_3,
  dq_placed.dq_4 AS dq_twin_4,
  dq_placed.dq_5 AS dq_twin_5,
  dq_placed.dq_6 AS dq_twin_6,
  dq_placed.dq_7 AS dq_twin_7,
  dq_placed.dq_place AS dq_twin_8
FROM (SELECT dq_bad.dq_0 AS dq_0,
  dq_bad.dq_1 AS dq_1,
  dq_bad.dq_2 AS dq_2,
  dq_bad.dq_3 AS dq_3,
  dq_bad.dq_4 AS dq_4,
  dq_bad.dq_5 AS dq_5,
  dq_bad.dq_6 AS dq_6,
  dq_bad.dq_7 AS dq_7,
  0 AS dq_place
FROM (SELECT dq_tested.dq_0 AS dq_0,
  dq_tested.dq_1 AS dq_1,
  dq_tested.dq_2 AS dq_2,
  dq_tested.dq_3 AS dq_3,
  dq_tested.dq_4 AS dq_4,
  dq_tested.dq_5 AS dq_5,
  dq_tested.dq_6 AS dq_6,
  dq_tested.dq_7 AS dq_7
FROM (SELECT CAST(DATEPART(year, placed) AS INTEGER) AS dq_0,
  CASE WHEN ((((CAST(status AS NVARCHAR(200)) COLLATE Latin1_General_100_BIN2) + N'|') NOT IN (N'paid|')) AND status IS NOT NULL) THEN 1 ELSE 0 END AS dq_1,
  CASE WHEN (placed > CAST('2026-03-01T00:00:00' AS DATETIME2) AND total < 0.0e0 AND total IS NOT NULL) THEN 1 ELSE 0 END AS dq_2,
  CASE WHEN (placed IS NOT NULL) THEN 1 ELSE 0 END AS dq_3,
  placed AS dq_4,
  CAST(status AS NVARCHAR(200)) COLLATE Latin1_General_100_BIN2 AS dq_5,
  total AS dq_6,
  placed AS dq_7
FROM t) AS dq_tested
WHERE dq_tested.dq_1 = 1 OR dq_tested.dq_2 = 1 OR dq_tested.dq_3 = 1) AS dq_bad) AS dq_placed) AS dq_twins) AS dq_samples
WHERE dq_samples.dq_sample_1 BETWEEN 1 AND 20 OR dq_samples.dq_sample_2 BETWEEN 1 AND 20 OR dq_samples.dq_sample_3 BETWEEN 1 AND 20;

SELECT dq_marked.dq_part_0 AS dq_0,
  count_big(CASE WHEN (dq_marked.dq_part_1 >= 2 AND dq_marked.dq_part_2 >= 2) THEN 1 END) AS dq_1,
  count_big(CASE WHEN (dq_marked.dq_part_1 >= 2) THEN 1 END) AS dq_2,
  count_big(CASE WHEN (dq_marked.dq_part_2 >= 2) THEN 1 END) AS dq_3
FROM (SELECT CAST(DATEPART(year, placed) AS INTEGER) AS dq_part_0,
  CASE WHEN ((((CAST(status AS NVARCHAR(200)) COLLATE Latin1_General_100_BIN2) + N'|') NOT IN (N'paid|')) AND status IS NOT NULL) THEN 2 WHEN (status IS NOT NULL) THEN 1 ELSE 0 END AS dq_part_1,
  CASE WHEN (placed > CAST('2026-03-01T00:00:00' AS DATETIME2) AND total < 0.0e0 AND total IS NOT NULL) THEN 2 WHEN (placed > CAST('2026-03-01T00:00:00' AS DATETIME2) AND total IS NOT NULL) THEN 1 ELSE 0 END AS dq_part_2
FROM t
WHERE CAST(DATEPART(year, placed) AS INTEGER) = 2026) AS dq_marked
WHERE dq_marked.dq_part_1 = 2 OR dq_marked.dq_part_2 = 2 GROUP BY dq_marked.dq_part_0;

SET TRANSACTION ISOLATION LEVEL READ COMMITTED;

SELECT count_big(*) AS dq_0,
  count_big(*) AS dq_1,
  count_big(*) - count_big(status) AS dq_2,
  count_big(CASE WHEN ((((CAST(status AS NVARCHAR(200)) COLLATE Latin1_General_100_BIN2) + N'|') NOT IN (N'paid|')) AND status IS NOT NULL) THEN 1 END) AS dq_3
FROM t;

SELECT dq_samples.dq_sample_0, dq_samples.dq_sample_1
FROM (SELECT dq_placed.dq_0 * sum(dq_placed.dq_0) OVER (ORDER BY dq_placed.dq_place ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW) AS dq_sample_0,
  dq_placed.dq_1 AS dq_sample_1
FROM (SELECT dq_bad.dq_0 AS dq_0,
  dq_bad.dq_1 AS dq_1,
  0 AS dq_place
FROM (SELECT dq_first_0.dq_0 AS dq_0,
  dq_first_0.dq_1 AS dq_1
FROM (SELECT TOP 20 1 AS dq_0,
  CAST(status AS NVARCHAR(200)) COLLATE Latin1_General_100_BIN2 AS dq_1
FROM t
WHERE (((CAST(status AS NVARCHAR(200)) COLLATE Latin1_General_100_BIN2) + N'|') NOT IN (N'paid|')) AND status IS NOT NULL) AS dq_first_0) AS dq_bad) AS dq_placed) AS dq_samples
WHERE dq_samples.dq_sample_0 BETWEEN 1 AND 20;

SELECT dq_flagged.status, dq_flagged.total, dq_flagged.placed, substring(N'' + CASE WHEN (dq_flagged.dq_breaks_0 = 1) THEN N'; expect_column_values_to_be_in_set(status)' ELSE N'' END, 3, 1073741824) AS dq_reasons
FROM (SELECT status, total, placed, CASE WHEN ((((CAST(status AS NVARCHAR(200)) COLLATE Latin1_General_100_BIN2) + N'|') NOT IN (N'paid|')) AND status IS NOT NULL) THEN 1 ELSE 0 END AS dq_breaks_0
FROM t) AS dq_flagged
WHERE dq_flagged.dq_breaks_0 = 1;

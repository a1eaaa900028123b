SELECT *
FROM t
WHERE false;

DESCRIBE QUERY SELECT *
FROM t;

SELECT CAST(EXTRACT(year FROM placed) AS INT) AS dq_0,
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
FROM t GROUP BY CAST(EXTRACT(year FROM placed) AS INT)
 LIMIT 20001;

SELECT dq_duplicates.dq_group_0, dq_duplicates.dq_group_1, dq_duplicates.dq_group_2, dq_duplicates.dq_group_3
FROM (SELECT dq_groups.dq_0 AS dq_group_0,
  row_number() OVER (PARTITION BY dq_groups.dq_0 ORDER BY dq_groups.dq_1) AS dq_group_1,
  sum(dq_groups.dq_1) OVER (PARTITION BY dq_groups.dq_0) AS dq_group_2,
  dq_groups.dq_1 AS dq_group_3
FROM (SELECT CAST(EXTRACT(year FROM placed) AS INT) AS dq_0,
  count(*) AS dq_1
FROM t
WHERE placed IS NOT NULL GROUP BY CAST(EXTRACT(year FROM placed) AS INT), placed
HAVING count(*) > 1) AS dq_groups) AS dq_duplicates
WHERE dq_duplicates.dq_group_1 <= 10 ORDER BY dq_duplicates.dq_group_1;

SELECT dq_ranks.dq_ranked_0, dq_ranks.dq_ranked_1, dq_ranks.dq_ranked_2, dq_ranks.dq_ranked_3
FROM (SELECT dq_values.dq_0 AS dq_ranked_0,
  dq_values.dq_1 AS dq_ranked_1,
  row_number() OVER (PARTITION BY dq_values.dq_0 ORDER BY dq_values.dq_1) - 1 AS dq_ranked_2,
  3 AS dq_ranked_3
FROM (SELECT CAST(EXTRACT(year FROM placed) AS INT) AS dq_0,
  CASE WHEN (NOT isnan(total)) THEN total END AS dq_1
FROM t) AS dq_values
WHERE dq_values.dq_1 IS NOT NULL) AS dq_ranks
WHERE CASE WHEN (abs(dq_ranks.dq_ranked_2 - 5.0000000000000000e-01 * (dq_ranks.dq_ranked_3 - 1)) < 1.5) THEN 1 END = 1;

DESCRIBE TABLE EXTENDED `spark_catalog`.`default`.`t`;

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
FROM (SELECT CAST(EXTRACT(year FROM placed) AS INT) AS dq_0,
  CASE WHEN ((status NOT IN ('paid')) AND status IS NOT NULL) THEN 1 ELSE 0 END AS dq_1,
  CASE WHEN (placed > TIMESTAMP_NTZ '2026-03-01 00:00:00' AND total < 0.0e0 AND CASE WHEN (NOT isnan(total)) THEN total END IS NOT NULL) THEN 1 ELSE 0 END AS dq_2,
  CASE WHEN (placed IS NOT NULL) THEN 1 ELSE 0 END AS dq_3,
  placed AS dq_4,
  status AS dq_5,
  CASE WHEN (NOT isnan(total)) THEN total END AS dq_6,
  placed AS dq_7
FROM t) AS dq_tested
WHERE dq_tested.dq_1 = 1 OR dq_tested.dq_2 = 1 OR dq_tested.dq_3 = 1) AS dq_bad) AS dq_placed) AS dq_twins) AS dq_samples
WHERE dq_samples.dq_sample_1 BETWEEN 1 AND 20 OR dq_samples.dq_sample_2 BETWEEN 1 AND 20 OR dq_samples.dq_sample_3 BETWEEN 1 AND 20;

SELECT dq_marked.dq_part_0 AS dq_0,
  count(CASE WHEN (dq_marked.dq_part_1 >= 2 AND dq_marked.dq_part_2 >= 2) THEN 1 END) AS dq_1,
  count(CASE WHEN (dq_marked.dq_part_1 >= 2) THEN 1 END) AS dq_2,
  count(CASE WHEN (dq_marked.dq_part_2 >= 2) THEN 1 END) AS dq_3
FROM (SELECT CAST(EXTRACT(year FROM placed) AS INT) AS dq_part_0,
  CASE WHEN ((status NOT IN ('paid')) AND status IS NOT NULL) THEN 2 WHEN (status IS NOT NULL) THEN 1 ELSE 0 END AS dq_part_1,
  CASE WHEN (placed > TIMESTAMP_NTZ '2026-03-01 00:00:00' AND total < 0.0e0 AND CASE WHEN (NOT isnan(total)) THEN total END IS NOT NULL) THEN 2 WHEN (placed > TIMESTAMP_NTZ '2026-03-01 00:00:00' AND CASE WHEN (NOT isnan(total)) THEN total END IS NOT NULL) THEN 1 ELSE 0 END AS dq_part_2
FROM t
WHERE CAST(EXTRACT(year FROM placed) AS INT) = 2026) AS dq_marked
WHERE dq_marked.dq_part_1 = 2 OR dq_marked.dq_part_2 = 2 GROUP BY dq_marked.dq_part_0;

SELECT count(*) AS dq_0,
  count(*) AS dq_1,
  count(*) - count(status) AS dq_2,
  count(CASE WHEN ((status NOT IN ('paid')) AND status IS NOT NULL) THEN 1 END) AS dq_3
FROM t;

SELECT dq_samples.dq_sample_0, dq_samples.dq_sample_1
FROM (SELECT dq_placed.dq_0 * sum(dq_placed.dq_0) OVER (ORDER BY dq_placed.dq_place ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW) AS dq_sample_0,
  dq_placed.dq_1 AS dq_sample_1
FROM (SELECT dq_bad.dq_0 AS dq_0,
  dq_bad.dq_1 AS dq_1,
  0 AS dq_place
FROM (SELECT dq_first_0.dq_0 AS dq_0,
  dq_first_0.dq_1 AS dq_1
FROM (SELECT 1 AS dq_0,
  status AS dq_1
FROM t
WHERE (status NOT IN ('paid')) AND status IS NOT NULL
 LIMIT 20) AS dq_first_0) AS dq_bad) AS dq_placed) AS dq_samples
WHERE dq_samples.dq_sample_0 BETWEEN 1 AND 20;

SELECT dq_flagged.status, dq_flagged.total, dq_flagged.placed, substr('' || CASE WHEN (dq_flagged.dq_breaks_0 = 1) THEN '; expect_column_values_to_be_in_set(status)' ELSE '' END, 3) AS dq_reasons
FROM (SELECT status, total, placed, CASE WHEN ((status NOT IN ('paid')) AND status IS NOT NULL) THEN 1 ELSE 0 END AS dq_breaks_0
FROM t) AS dq_flagged
WHERE dq_flagged.dq_breaks_0 = 1;

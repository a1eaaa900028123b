"""The wording of each expectation type. `sentences.describe` fills it in.

A field is an argument of the expectation. `{flag?yes|no}` chooses words by an argument, `{range}` words the bounds,
and `!n` shows an argument as names, without quotes.
"""

_OF_COLUMN = {
    "distinct_values_to_be_in_set": "The distinct values of {column!n} must all be among {value_set}",
    "distinct_values_to_contain_set": "The distinct values of {column!n} must include {value_set}",
    "distinct_values_to_equal_set": "The distinct values of {column!n} must be exactly {value_set}",
    "kl_divergence_to_be_less_than": (
        "The KL divergence of {column!n} from its expected distribution must be below {threshold}"
    ),
    "max_to_be_between": "The maximum of {column!n} must be {range}",
    "mean_to_be_between": "The mean of {column!n} must be {range}",
    "median_to_be_between": "The median of {column!n} must be {range}",
    "min_to_be_between": "The minimum of {column!n} must be {range}",
    "most_common_value_to_be_in_set": "The most common value of {column!n} must be one of {value_set}",
    "null_rate_to_be_usual": "The share of nulls in {column!n} must be as usual{by_weekday? for the weekday|}",
    "pair_values_a_to_be_greater_than_b": "{column_A!n} must be greater than {or_equal?or equal to |}{column_B!n}",
    "pair_values_to_be_equal": "{column_A!n} must equal {column_B!n}",
    "pair_values_to_be_in_set": "The pair of {column_A!n} and {column_B!n} must be one of {value_pairs_set}",
    "proportion_of_non_null_values_to_be_between": "The proportion of non-null values in {column!n} must be {range}",
    "proportion_of_unique_values_to_be_between": "The proportion of distinct values in {column!n} must be {range}",
    "quantile_values_to_be_between": "The quantiles of {column!n} must be in their ranges: {quantiles}",
    "statistic_to_be_usual": "The {statistic!n} of {column!n} must be as usual{by_weekday? for the weekday|}",
    "stdev_to_be_between": "The standard deviation of {column!n} must be {range}",
    "sum_to_be_between": "The sum of {column!n} must be {range}",
    "to_be_fresh": "The newest time in {column!n} must be at most {max_age!n} old, and at most {max_ahead!n} ahead",
    "to_exist": "The column {column!n} must exist{position}",
    "type_to_be": "The column {column!n} must have the type {type_!n}",
    "unique_value_count_to_be_between": "The number of distinct values in {column!n} must be {range}",
    "value_lengths_to_be_between": "The length of {column!n} must be {range}",
    "value_lengths_to_equal": "The length of {column!n} must be {value}",
    "value_z_scores_to_be_less_than": "The {double_sided?absolute |}z-score of {column!n} must be below {threshold}",
    "values_to_be_between": "{column!n} must be {range}",
    "values_to_be_dateutil_parseable": "{column!n} must be readable as a date",
    "values_to_be_decreasing": "{column!n} must {strictly?fall|never rise} from row to row",
    "values_to_be_in_set": "{column!n} must be one of {value_set}",
    "values_to_be_in_type_list": "{column!n} must have one of the types {type_list!n}",
    "values_to_be_increasing": "{column!n} must {strictly?rise|never fall} from row to row",
    "values_to_be_json_parseable": "{column!n} must be valid JSON",
    "values_to_be_null": "{column!n} must be null",
    "values_to_be_of_type": "{column!n} must have the type {type_!n}",
    "values_to_be_unique": "{column!n} must be unique",
    "values_to_match_json_schema": "{column!n} must match the JSON schema {json_schema}",
    "values_to_match_like_pattern": "{column!n} must be like {like_pattern!n}",
    "values_to_match_like_pattern_list": "{column!n} must be like {match_on} of {like_pattern_list!n}",
    "values_to_match_regex": "{column!n} must match {regex!n}",
    "values_to_match_regex_list": "{column!n} must match {match_on} of {regex_list!n}",
    "values_to_match_strftime_format": "{column!n} must have the date format {strftime_format!n}",
    "values_to_not_be_in_set": "{column!n} must not be any of {value_set}",
    "values_to_not_be_null": "{column!n} must not be null",
    "values_to_not_be_outliers": "{column!n} must not be an outlier{outlier_rule}",
    "values_to_not_match_like_pattern": "{column!n} must not be like {like_pattern!n}",
    "values_to_not_match_like_pattern_list": "{column!n} must not be like any of {like_pattern_list!n}",
    "values_to_not_match_regex": "{column!n} must not match {regex!n}",
    "values_to_not_match_regex_list": "{column!n} must not match any of {regex_list!n}",
}

TEMPLATES = {
    **{f"expect_column_{ending}": template for ending, template in _OF_COLUMN.items()},
    "expect_compound_columns_to_be_unique": "The combination of {column_list!n} must be unique",
    "expect_multicolumn_sum_to_equal": "{column_list!n} must add up to {sum_total}",
    "expect_multicolumn_values_to_be_equal": "{column_list!n} must equal each other",
    "expect_query_results_to_match_comparison": (
        "The rows of {base_query!n} must match those of {comparison_query!n} in {comparison_data_source_name!n}"
    ),
    "expect_select_column_values_to_be_unique_within_record": "{column_list!n} must differ from each other",
    "expect_table_column_count_to_be_between": "The number of columns must be {range}",
    "expect_table_column_count_to_equal": "The number of columns must be {value}",
    "expect_table_columns_to_match_ordered_list": "The columns must be, in this order, {column_list!n}",
    "expect_table_columns_to_match_set": "The columns must {exact_match?be exactly|include} {column_set!n}",
    "expect_table_row_count_to_be_between": "The number of rows must be {range}",
    "expect_table_row_count_to_be_usual": "The number of rows must be as usual{by_weekday? for the weekday|}",
    "expect_table_row_count_to_equal": "The number of rows must be {value}",
    "expect_table_row_count_to_equal_other_table": "The number of rows must equal that of {other_table_name!n}",
    "expect_table_schema_to_be_unchanged": "The columns and their types must be those of the last good run",
    "unexpected_rows_expectation": "The query {unexpected_rows_query!n} must return no rows",
}

# What GX assumes when a suite leaves the argument out.
DEFAULTS = {"exact_match": True, "match_on": "any", "statistic": "mean", "max_ahead": "1 day"}

"""A script for datacompy's own environment, since it runs only on Polars 1.

Each line that it reads names an engine and two files. It answers with the missing, extra and changed rows.
"""

import json
import sys
from functools import cache

import pandas as pd
import polars as pl
from datacompy import PandasCompare, PolarsCompare

ENGINES = {"polars": (PolarsCompare, cache(pl.read_parquet)), "pandas": (PandasCompare, cache(pd.read_parquet))}

if __name__ == "__main__":
    for line in sys.stdin:
        name, *paths = json.loads(line)
        engine, read = ENGINES[name]
        found = engine(*map(read, paths), join_columns="id")
        changed = len(found.intersect_rows) - found.count_matching_rows()
        print(json.dumps([len(found.df2_unq_rows), len(found.df1_unq_rows), int(changed)]), flush=True)

"""Join the years into one table."""

import duckdb

duckdb.sql("FROM read_csv('years/*.csv', all_varchar = true) ORDER BY month").write_csv("months.csv")

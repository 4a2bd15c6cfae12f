"""Delta tables of sorted Parquet files: load, read an item range, publish, tidy."""

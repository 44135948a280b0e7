"""TSV, CSV, Parquet, data frames, statement lists and label files."""

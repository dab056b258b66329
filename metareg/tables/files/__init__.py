"""Reading CSV, Excel and Parquet files into frames."""

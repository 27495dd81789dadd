"""Reading tables as people save them: delimited text, workbooks, Parquet and JSON Lines."""

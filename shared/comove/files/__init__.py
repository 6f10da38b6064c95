"""Reading users' files.

`sources` opens a file as a sheet of cells (`text`, `parquet`), `columns` decides what each column is, `pieces` turns
the cells into times and values, `runs` puts them in time order, and `read` makes a table or ticks of them.
"""

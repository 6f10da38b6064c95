"""Reading users' files.

`sources` opens a file as a sheet of cells (`text`, `parquet`), `roles` decides what each column is, `pieces` turns the
cells into times and values, `rows` keeps them in time order, and `read` makes a table or ticks of them.
"""

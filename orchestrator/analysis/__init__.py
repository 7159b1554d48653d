"""Tables, figures and a report from a results folder. Nothing here imports torch or Ray.

The public calls are `table.make_table`, `plot.make_plots` and `report.make_report`.
"""

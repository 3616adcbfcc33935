"""The showing: parameters, plots, tables, the runner, HTML and the command line."""

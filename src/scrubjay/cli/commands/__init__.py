"""One module to a command, found by its file name.

The first line of a module's docstring is its summary in `--help`, and its `configure(parser)` declares its arguments
with the help of `cli.command`. A module is imported only when its command runs.
"""

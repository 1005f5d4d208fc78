"""Built-in tools. Make one with `define.builtin` and list it in `Toolbox`, or in runtime.py if it needs other parts."""

"""Commands and the terminal client."""

"""An agent's folder: the files that join its prompt, and the tools that work in it."""

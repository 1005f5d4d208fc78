"""Code that runs in the sandbox worker. It is imported as a top-level package, to load little of Scrubjay."""

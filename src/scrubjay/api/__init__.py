"""The HTTP API: the app, callers and their keys, routing, streams, and a folder of routes for each protocol."""

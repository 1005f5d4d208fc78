"""One module per resource. The app mounts the `router` of every module here."""

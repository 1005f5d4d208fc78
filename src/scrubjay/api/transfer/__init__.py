"""Turns agent files into bundles and back. It is here, above `transfer`, because their entries are the API's shapes."""

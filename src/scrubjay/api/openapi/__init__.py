"""Describes the routes in OpenAPI 3.1, from their signatures."""

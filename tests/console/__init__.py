"""A package, so that one browser can serve these tests and close after them."""

"""Tools that run on the user's machine, and the permissions that govern them."""

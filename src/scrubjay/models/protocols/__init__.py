"""The wire formats of model calls. `exchange.PROTOCOLS` lists them."""

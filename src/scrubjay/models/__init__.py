"""Model providers. `providers.DIALECTS` lists the services, and `protocols/` holds their wire formats."""

"""Chat channels. A new platform needs a module in `adapters/` and a row in `gateway.platforms.PLATFORMS`."""

"""Model providers and embedders."""

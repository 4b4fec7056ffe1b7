"""The prediction service, and all that scoring needs."""

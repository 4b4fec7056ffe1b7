"""The artifact format, the version store and model evaluation."""

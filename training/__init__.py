"""Fits models and exports them as artifacts."""

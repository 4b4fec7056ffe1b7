"""Fits the recipe that turns field values into features."""

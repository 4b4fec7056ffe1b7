"""Turns an event log into labelled rows for the trainer."""

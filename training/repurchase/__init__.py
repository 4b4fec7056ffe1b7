"""From a shopping log to a dataset of new buyers."""

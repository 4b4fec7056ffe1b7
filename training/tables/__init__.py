"""Turns a table of customers into a dataset, deciding what each column is."""

"""The HTML report of a version. It holds totals and shares, never a customer's row."""

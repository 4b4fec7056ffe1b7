"""One module for each way of learning."""

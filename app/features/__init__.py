"""Fields and events as numbers, shared by training and serving."""

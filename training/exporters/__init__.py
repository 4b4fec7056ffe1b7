"""One module for each library, turning its fitted models into plain arrays."""

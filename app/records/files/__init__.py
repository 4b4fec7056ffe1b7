"""One reader for every file format, and one writer."""

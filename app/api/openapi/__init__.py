"""OpenAPI documents, built from the fields of the live models."""

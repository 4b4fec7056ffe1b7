"""Fields and their validation; reading and writing files."""

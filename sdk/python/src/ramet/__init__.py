"""The Python client of Ramet."""

"""The API routes of traces."""

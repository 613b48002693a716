"""Traces: making, deriving, reading and exporting them, with their jobs, pages and API."""

"""Traces and studies as text, colours, pictures and HTML, with no database or configured settings."""

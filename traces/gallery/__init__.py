"""Listing and searching what users made."""

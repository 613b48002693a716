"""What a new gallery starts with."""

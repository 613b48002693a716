"""What a user can do with studies."""

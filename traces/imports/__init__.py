"""Adding what a file holds to the site."""

"""The models on offer: the page that lists them, and adding or removing one while the site runs."""

"""Running the site: the supervisor behind `serve`, migrations at start, health, status and metrics."""

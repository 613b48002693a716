"""Who is asking, and what they may read, change and queue."""

"""Who is asking, and what they may read, change, queue and store."""

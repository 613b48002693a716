"""The queue and the worker. A job's row is the truth; a broker message only wakes a worker."""

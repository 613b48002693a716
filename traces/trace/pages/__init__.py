"""The form for a new trace, and the pages of one."""

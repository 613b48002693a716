"""All that a user made, as one ZIP file. `layout` is its format, `writing` makes it, `restoring` reads it."""

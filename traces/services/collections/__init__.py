"""Collections: `links` reads what is added, `showing` decides what is shown, and the rest make changes."""

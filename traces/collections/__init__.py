"""Collections: saved views in order, with captions, and the exercises that add to them."""

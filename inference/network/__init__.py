"""A loaded model: its architecture, sites, edits, replay and capability checks."""

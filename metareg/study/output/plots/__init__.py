"""A study's plots, and the style that they share."""

"""A study in sentences, plots, pages and exports."""

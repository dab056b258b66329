"""Level shifts in a series: their detection, their columns in the table, and their description."""

"""A study's directory, and the check that its runs may be reused."""

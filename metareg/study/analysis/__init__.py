"""Analysis of a study's runs: measures, tests and tables."""

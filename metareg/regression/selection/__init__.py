"""The selection of predictors: their terms, the search over subsets, and the rows that decide."""

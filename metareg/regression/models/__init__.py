"""The regression models: implementations of `base.RegressionModel`, which `factory` selects."""

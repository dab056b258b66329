"""From the mask of a high-breakdown search to each row's outlier probability and weight."""

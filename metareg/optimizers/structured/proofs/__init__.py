"""Branch and bound: the trees and the bookkeeping behind the optimizer `exact`."""

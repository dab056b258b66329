"""The numerical routines that problems share, and the files that set up Numba."""

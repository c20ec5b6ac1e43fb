"""The running covariance, and the linear answers that follow from it. NumPy only."""

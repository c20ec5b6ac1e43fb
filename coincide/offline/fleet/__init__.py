"""Many rigs at once. Each is replayed by itself, here or on a Dask cluster, and the results are then ranked."""

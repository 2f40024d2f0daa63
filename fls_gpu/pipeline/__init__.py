"""The commands that work on whole archives, scheduled by Dask."""

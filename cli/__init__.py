"""The `fls` command line."""

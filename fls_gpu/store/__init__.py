"""The only code that knows the files of an archive."""

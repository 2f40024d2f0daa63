"""A mission on one page that works offline."""

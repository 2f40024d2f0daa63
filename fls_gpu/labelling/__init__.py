"""Bulk labelling in the browser."""

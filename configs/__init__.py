"""Presets, as TOML files."""

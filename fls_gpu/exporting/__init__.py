"""Results and labels in the formats of other tools."""

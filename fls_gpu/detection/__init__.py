"""One batch of frames in, one table of segments out."""

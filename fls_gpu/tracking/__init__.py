"""From segments to tracks, counts and contacts. Tables go in and tables come out."""

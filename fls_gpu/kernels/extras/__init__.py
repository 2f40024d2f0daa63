"""The sums behind the features beyond the paper's ten, a lane for each segment."""

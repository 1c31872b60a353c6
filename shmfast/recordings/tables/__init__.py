"""From columns of times and samples, wherever they came from, to evenly sampled channels."""

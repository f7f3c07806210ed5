"""What figures are computed from: resampled weights, shuffled groups and the bound on leakage."""

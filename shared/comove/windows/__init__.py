"""What every analysis stands on: gaps and transforms, the sliding window, residuals, and who sat out."""

"""What every layer uses: array types, errors, threads and files that appear whole."""

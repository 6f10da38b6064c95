"""The pipeline on a real broker. Each module is a command: `python -m benchmarks.pipeline.throughput`."""

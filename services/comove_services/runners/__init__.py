"""What drives a stage: in this process, or on Kafka. A runner names no stage."""

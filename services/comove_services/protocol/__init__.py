"""What services say to each other, and the contract between a stage and its runner."""

"""What is computed from positions."""

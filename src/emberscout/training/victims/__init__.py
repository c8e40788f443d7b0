"""Training the victim detector."""

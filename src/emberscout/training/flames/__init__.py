"""Training the flame segmenter."""

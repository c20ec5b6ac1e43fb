"""What is done to a sensor's samples before anything learns from them."""

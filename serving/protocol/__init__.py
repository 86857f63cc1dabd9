"""TF-Serving's messages, tensors and signatures."""

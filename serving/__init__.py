"""The TF-Serving protocol: client, model repository and embedded server."""

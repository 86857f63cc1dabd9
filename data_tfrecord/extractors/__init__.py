"""Feature extraction: image decoding, OCR, object detection, word vectors and dependency parsing."""

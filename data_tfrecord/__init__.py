"""Read files as examples, store them as TFRecords, and stream them with tf.data."""

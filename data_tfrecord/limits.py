"""The limits on an example that is read or answered. The largest page in TextVQA has 2,694 words."""

MAX_WORDS = 4096
MAX_OBJECTS = 1024
MAX_PARSED_WORDS = 512
MAX_TEXT_BYTES = 65536
MAX_IMAGE_SIDE = 1_000_000
MAX_ANSWERS = 100
MAX_ANSWER_WORDS = 128
MAX_IMAGE_PIXELS = 120_000_000
MAX_IMAGE_BYTES = 512 << 20

# A box may extend past an image edge by `BOX_TOLERANCE_FRACTION * side + BOX_TOLERANCE_PIXELS`.
# A larger overshoot means that the boxes are on another scale than the image size.
BOX_TOLERANCE_FRACTION = 0.1
BOX_TOLERANCE_PIXELS = 4

# Labelling tools write percentages, and the LayoutLM family writes coordinates from 0 to 1,000. Boxes are on
# such a scale if there are enough of them, they fill it, and the image is much larger.
NORMALIZED_BOX_SCALES = (100, 1000)
MIN_BOXES_FOR_SCALE_DETECTION = 10
MIN_SCALE_FILL_RATIO = 0.7
MIN_IMAGE_TO_SCALE_RATIO = 1.5

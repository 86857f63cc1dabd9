"""`read_examples` opens any DATA: a records directory, or a file in a format of this package."""

from data_tfrecord.readers.example_reader import read_examples, validate_required_fields
from data_tfrecord.readers.feature_extractor import FeatureExtractor
from data_tfrecord.readers.native_format import build_raw_example
from data_tfrecord.readers.options import AuxiliaryPaths, BlankCellPolicy, PageSelection, RequiredField

__all__ = [
    "AuxiliaryPaths",
    "BlankCellPolicy",
    "FeatureExtractor",
    "PageSelection",
    "RequiredField",
    "build_raw_example",
    "read_examples",
    "validate_required_fields",
]

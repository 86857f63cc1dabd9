"""The manifest that records the format version of an export."""

from data_tfrecord.storage.manifest import Manifest


class ExportManifest(Manifest):
    """`VERSION` increases when a signature changes in a way that older releases cannot read."""

    FILE = "assets.extra/ssgn.json"
    KIND = "model export"
    VERSION = 1

"""Generated NLVR-like examples, and tiny Graph VQA models."""

import numpy as np

from data_tfrecord.fields import from_mapping
from ssgn_tf.config_files import load_config
from ssgn_tf.config_overrides import apply_overrides
from ssgn_tf.tasks import GraphVQA

COLOURS, SHAPES = ("black", "blue", "yellow"), ("circle", "square")
TINY_OVERRIDES = "network.width=8", "question={vectors: null, min_count: 1}", "answers.min_count=1"


def make_parse(text, heads, relations):
    return [
        {"word": word, "head": head, "relation": relation}
        for word, head, relation in zip(text.split(), heads, relations.split(), strict=True)
    ]


def make_row(seed, colour=None, **fields):
    """Create a JSON Lines row that asks whether the scene has a circle of `colour`.

    Seeds 2n and 2n + 1 form a group with the same sentence. The answer is true for the even seed.
    """
    rng = np.random.default_rng(seed)
    colour, is_true = colour or COLOURS[seed // 2 % 3], seed % 2 == 0
    target_label = f"{colour} circle"
    all_labels = (f"{label_colour} {shape}" for label_colour in COLOURS for shape in SHAPES)
    distractor_labels = [label for label in all_labels if label != target_label]
    objects = [{"label": "box", "box": [0, 0, 100, 100], "depth": 0, "pose": [0.0] * 10}]
    for label in [*rng.choice(distractor_labels, rng.integers(1, 5)), *[target_label] * is_true]:
        x, y = (20 * rng.integers(0, 5, 2)).tolist()
        features = {"depth": int(rng.integers(3)), "pose": rng.normal(size=10).tolist()}
        objects.append({"label": str(label), "box": [x, y, x + 20, y + 20], **features})
    question = f"there is a {target_label}"
    return {
        "question": question,
        "parse": make_parse(question, [2, 0, 5, 5, 2], "expl root det amod attr"),
        "answer": str(is_true).lower(),
        "question_id": seed,
        "image_id": seed,
        "group_id": seed // 2,
        "width": 100,
        "height": 100,
        "objects": objects,
    } | fields


def make_scene_example(seed, **fields):
    return from_mapping(make_row(seed, **fields))


EXAMPLES = [make_scene_example(seed) for seed in range(12)]


def build_graph_vqa_model(name, *overrides, noise_stddev=0.3, examples=EXAMPLES, ablation_overrides=None):
    """Build a tiny model of the config `graph-vqa-NAME`, with Gaussian noise added to its weights."""
    config = load_config(f"graph-vqa-{name}", [*TINY_OVERRIDES, *overrides])
    model = GraphVQA.for_data(apply_overrides(config, ablation_overrides or {}), lambda: examples)
    rng = np.random.default_rng(0)
    for weight in model.trainable_weights:
        weight.assign(weight.numpy() + rng.normal(0, noise_stddev, weight.shape))
    return model

import numpy as np
import pytest

from data_tfrecord.errors import InputError
from ssgn_tf import runs
from ssgn_tf.tasks import SSGN
from tests.factories import make_example, make_training_batch

NEW_EXAMPLES = [
    make_example(["OPEN"], ["bus"], answers=[answer]) for answer in ("zebra", "zebra", "bus", "a b " * 8)
]


def compute_first_step_logits(model):
    """Return the logits of "bus", of END and of the OCR token."""
    logits = model(make_training_batch(model, NEW_EXAMPLES[2:3])[0])[0, 0].numpy()
    output_tokens = model.vocabulary.output_tokens
    return logits[[output_tokens.index("bus"), output_tokens.index("</s>"), -1]]


def test_logits_of_common_words_are_preserved_under_a_new_vocabulary(job, single_device_run):
    source = runs.load_run(single_device_run)
    model = SSGN.for_data(job.load_config("seed=5"), lambda: NEW_EXAMPLES, init_from=source)
    assert model.vocabulary.answer_words == ("zebra", "a", "b", "bus")
    assert model.config.answers.max_steps == 17
    np.testing.assert_allclose(compute_first_step_logits(model), compute_first_step_logits(source), atol=1e-5)


def test_different_architecture_raises_input_error(job, single_device_run):
    with pytest.raises(InputError, match=r"graph.stages was \[\['tsg'\]\], not \[\['osg'\]\]"):
        job.train("other-graph", "graph.stages=[[osg]]", init_from=single_device_run)
    assert not (job.directory / "other-graph").exists()

import pytest

from data_tfrecord.errors import InputError
from ssgn_tf.config_files import list_builtin_configs, load_config, to_yaml
from ssgn_tf.config_overrides import resolve_epochs
from ssgn_tf.models.ssgn.config import SSGNConfig


def test_defaults_equal_paper_config():
    assert load_config("paper") == SSGNConfig()


@pytest.mark.parametrize("name", list_builtin_configs())
def test_builtin_config_round_trips_through_yaml(name, tmp_path):
    (tmp_path / "c.yaml").write_text(to_yaml(load_config(name)))
    assert load_config(tmp_path / "c.yaml") == load_config(name)


def test_file_overrides_base_and_set_overrides_file(tmp_path):
    (tmp_path / "c.yaml").write_text("base: demo\ntrain: {learning_rate: 1e-3, batch_size: 5}")
    config = load_config(tmp_path / "c.yaml", ["train.batch_size=7", "caps.ocr=9"])
    assert (config.train.learning_rate, config.train.batch_size, config.caps.ocr) == (0.001, 7, 9)
    assert config.network == load_config("demo").network


@pytest.mark.parametrize(
    ("example_count", "expected"), [(3, (5, 0, (2,))), (80, (50, 5, (25,))), (8000, (100, 10, (50,)))]
)
def test_epochs_set_the_schedule_up_to_the_step_limit(example_count, expected):
    config = load_config(
        "demo", ["train={steps: 100, epochs: 5, batch_size: 8, warmup_steps: 10, decay_steps: [50]}"]
    )
    train = resolve_epochs(config, example_count).train
    assert (train.steps, train.warmup_steps, train.decay_steps) == expected


def test_steps_scale_the_schedule():
    train = load_config("paper", steps=240).train
    assert (train.steps, train.warmup_steps, train.decay_steps) == (240, 10, (100, 210))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train: {stepz: 3}", "unknown key 'train.stepz': did you mean 'train.steps'"),
        ("train: {steps: -3}", "train.steps: .* greater than 0, not -3"),
        ("inputs: {ocr: [glove]}", "inputs.ocr.0: .*not 'glove'"),
        ("network: {width: 100}", "network: width 100 is not a multiple of heads 12"),
        ("train: {steps: 3}\ntrain: {batch_size: 3}", ":2: invalid YAML: 'train' is repeated"),
        ("seed: !!python/object/apply:os.getpid []", ":1: invalid YAML"),
        ("base: c.yaml", "forms a cycle"),
        ("", "expected keys and values"),
    ],
)
def test_invalid_config_raises_input_error_with_path(text, message, tmp_path):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(InputError, match=f"c.yaml.*{message}"):
        load_config(tmp_path / "c.yaml")

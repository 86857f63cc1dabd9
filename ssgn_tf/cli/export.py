"""`ssgn export`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from ssgn_tf.startup import pause_garbage_collection


def export(
    run: Annotated[str, typer.Argument(help="`default`, a run directory or a .keras file.")],
    base_path: Annotated[
        Path,
        typer.Option("--out", help="The model's base path. The model is served under its last component."),
    ],
    precision: Annotated[
        Literal["float32", "bfloat16"],
        typer.Option(help="bfloat16 is faster only on a processor with native support for it."),
    ] = "float32",
) -> None:
    """Publish a SavedModel as OUT/<next version>/, and print that directory."""
    with pause_garbage_collection():
        from ssgn_tf.runs import load_model

        model = load_model(run)
        if precision != "float32":
            model = model.clone_with_dtype(precision)
        print(model.export(base_path))

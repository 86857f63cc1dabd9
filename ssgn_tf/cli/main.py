"""The `ssgn` entry point: registers the commands and maps exceptions to exit statuses."""

import io
import sys
from typing import Annotated, NoReturn

import typer

from data_tfrecord.errors import InputError, OperationError
from ssgn_tf.cli import (
    ablate,
    ask,
    demo,
    explain,
    export,
    extract,
    inspect,
    predict,
    prepare,
    score,
    serve,
    tour,
    train,
    ui,
)
from ssgn_tf.cli.options import INPUT_ERROR_STATUS, OPERATION_ERROR_STATUS
from ssgn_tf.cli.tensorflow_import import import_tensorflow, with_tensorflow

app = typer.Typer(
    help="Answer questions about the text in an image.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    ask.ask,
    extract.extract,
    with_tensorflow(tour.tour),
    with_tensorflow(demo.demo),
    with_tensorflow(prepare.prepare),
    with_tensorflow(inspect.inspect),
    with_tensorflow(train.train),
    with_tensorflow(train.pretrain),
    with_tensorflow(predict.predict),
    score.score,
    with_tensorflow(predict.evaluate),
    with_tensorflow(export.export),
    with_tensorflow(serve.serve),
    with_tensorflow(explain.explain),
    with_tensorflow(ui.ui),
    with_tensorflow(ablate.ablate),
):
    app.command()(command)


@app.callback()
def import_user_modules(
    modules: Annotated[
        list[str] | None,
        typer.Option(
            "--import", metavar="MODULE", help="Import your own graph layer, for a run that uses it."
        ),
    ] = None,
) -> None:
    """Import each of `modules` before the command runs."""
    for module in modules or ():
        import_tensorflow()
        from ssgn_tf.layers.graph_layer import import_user_module

        import_user_module(module)


def main() -> None:
    """Run the command in `sys.argv`, and exit with the status of any expected error."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # an answer may be in any script
    try:
        app(prog_name="ssgn")
    except InputError as error:
        _exit_with_error(str(error), INPUT_ERROR_STATUS)
    except OperationError as error:
        _exit_with_error(str(error), OPERATION_ERROR_STATUS)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        _exit_with_error(message, INPUT_ERROR_STATUS)


def _exit_with_error(message: str, status: int) -> NoReturn:
    print("ssgn:", *message.splitlines(), file=sys.stderr)
    sys.exit(status)


if __name__ == "__main__":
    main()

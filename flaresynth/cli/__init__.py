"""The `flaresynth` command. Commands import the library when they run, so `--help` is quick."""

import errno
import signal
import threading
from collections import Counter
from typing import Any

import click

from flaresynth import __version__
from flaresynth.cli import (
    cache,
    datasets,
    editing,
    evaluating,
    making,
    options,
    process,
    realism,
    restoring,
    sharing,
    training,
)
from flaresynth.errors import FlaresynthError, InputError
from flaresynth.start_up import postpone_garbage_collection

_MISTAKES = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.EISDIR)
_OPENCV_NEEDS_DESKTOP = """OpenCV cannot be loaded: {}.
The package opencv-python, which pyiqa brings along, has replaced the headless build. Run:
  pip uninstall -y opencv-python opencv-python-headless
  pip install opencv-python-headless"""


def _failure(message: str, status: int) -> click.ClickException:
    failure = click.ClickException(message)
    failure.exit_code = status  # type: ignore[misc]
    return failure


def _refuse_repeated_options(context: click.Context, arguments: list[str]) -> None:
    """Stop if an option that takes one value has several. Click would keep only the last."""
    _, _, given = context.command.make_parser(context).parse_args(list(arguments))
    for option, count in Counter(given).items():
        if count == 1 or option.multiple or not isinstance(option, click.Option):
            continue
        if option.secondary_opts or not option.is_flag:
            name = " or ".join(option.opts + option.secondary_opts)
            raise InputError(f"{name} is given {count} times, but takes one value. Give it once.")


class _Commands(click.Group):
    def __call__(self, *arguments: Any, **options: Any) -> Any:
        process.set_up_streams()
        postpone_garbage_collection()
        return super().__call__(*arguments, **options)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, arguments = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            _refuse_repeated_options(click.Context(command, ctx, name), arguments)
        return name, command, arguments

    def _how_to_continue(self, ctx: click.Context) -> str:
        command = self.commands.get(ctx.invoked_subcommand or "")
        resumes = isinstance(command, options.ResumableCommand)
        return " The same command continues from here." if resumes else ""

    def invoke(self, ctx: click.Context) -> Any:
        if threading.current_thread() is threading.main_thread():
            # Batch systems end a job with SIGTERM: tidy up as for Ctrl-C.
            previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
            ctx.call_on_close(lambda: signal.signal(signal.SIGTERM, previous))
        try:
            return super().invoke(ctx)
        except FlaresynthError as error:
            raise _failure(str(error), 2 if isinstance(error, InputError) else 1) from None
        except KeyboardInterrupt:
            raise _failure(f"Interrupted.{self._how_to_continue(ctx)}", 1) from None
        except MemoryError:
            message = "Memory ran out. Use fewer --workers, or a smaller image size or batch size."
            raise _failure(message, 1) from None
        except ImportError as error:
            if error.name != "cv2" or ".so" not in str(error):
                raise
            raise _failure(_OPENCV_NEEDS_DESKTOP.format(error), 1) from None
        except BrokenPipeError:
            raise
        except OSError as error:
            message = f"{error.strerror}: {error.filename}." if error.filename else f"{error}."
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                message += f" Make room on the disk.{self._how_to_continue(ctx)}"
            elif error.errno == errno.EMFILE:
                message += " Raise the limit with `ulimit -n`, or use fewer --workers."
            raise _failure(message, 2 if error.errno in _MISTAKES else 1) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="flaresynth")
def main() -> None:
    """Make training data for lens flare removal and night dehazing, and train on it.

    \b
    Try it with no data of your own:
      flaresynth preview --recipe demo --out preview.png
      flaresynth build --recipe demo
    """
    process.set_up_libraries()


for _module in (
    making,
    datasets,
    sharing,
    training,
    restoring,
    evaluating,
    realism,
    cache,
    editing,
):
    for _command in _module.COMMANDS:
        main.add_command(_command)

"""The `prefect-dq` command. Command modules import the library inside their functions, so that help is instant."""

import io
import sys
import traceback
from importlib import import_module
from typing import Any

import click

from prefect_dq.compat.gx_import import hasten_imports
from prefect_dq.model.errors import DataQualityError, did_you_mean

EXIT_DATA_FAILED = 1
EXIT_NOT_CHECKED = 2

# Each command's module, in the order of the help.
_COMMANDS = {
    "demo": "projects",
    "init": "projects",
    "run": "checking",
    "validate": "checking",
    "lint": "review",
    "backtest": "review",
    "list": "projects",
    "schema": "projects",
    "profile": "profile",
    "docs": "results",
    "history": "results",
    "migrate": "projects",
}


class _Commands(click.Group):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not args and not kwargs:  # as the installed script calls it, so the process is ours
            hasten_imports()
        return super().__call__(*args, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"{__name__}.{_COMMANDS[cmd_name]}"), f"{cmd_name}_command")
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _COMMANDS and not ctx.resilient_parsing:
            ctx.fail(f"There is no command {args[0]!r}.{did_you_mean(args[0], _COMMANDS)}")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except DataQualityError as error:
            click.echo(f"Error: {error}", err=True)
        except (KeyboardInterrupt, click.Abort):  # for which click would exit with 1
            click.echo("\nInterrupted.", err=True)
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise
        except (Exception, SystemExit):
            # Python would exit with 1, which here means that the data failed, and a plugin's `sys.exit()` with 0.
            traceback.print_exc()
        raise click.exceptions.Exit(EXIT_NOT_CHECKED)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="prefect-dq")
def main() -> None:
    """Check data with Great Expectations suites and projects of any version.

    Exit 0: passed or warned. Exit 1: the data failed. Exit 2: the check could not be made.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows, a pipe's encoding lacks most characters
        sys.stdout.reconfigure(errors="backslashreplace")

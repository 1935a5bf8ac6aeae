"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Format(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"


DEFAULT_CONFIG = Path("config.toml")

ConfigPath = Annotated[
    Path, typer.Option("--config", "-c", envvar="MONITOR_CONFIG", metavar="FILE", help="The config file.")
]
FormatOption = Annotated[Format, typer.Option("--format", help="How to print.")]
Name = Annotated[str, typer.Argument(metavar="NAME", help="An experiment; a template means all of its own.")]
Names = Annotated[list[str] | None, typer.Argument(metavar="[NAME]...", help="Experiments; by default, all.")]
OtherStore = Annotated[
    str | None, typer.Option("--store", metavar="URL", help="Read this store, such as a replay's, instead.")
]

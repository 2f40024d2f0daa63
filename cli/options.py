"""Arguments and options that several commands share."""

from typing import Annotated

from typer import Argument, Option

Archive = Annotated[str, Argument(help="The archive: a folder or an s3:// URL.")]
Archives = Annotated[list[str], Argument(help="Archives: folders or s3:// URLs.")]
Device = Annotated[str, Option(metavar="auto|cpu|cuda", help="auto falls back to the CPU.")]
Workers = Annotated[int | None, Option(help="Start this many worker processes.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Use this Dask cluster.")]
RunName = Annotated[
    str | None, Option("--run", metavar="NAME", help="The run; by default the latest finished.")
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]

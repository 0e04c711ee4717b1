"""`autobid backup`: a consistent copy of an embedded installation, which may be running."""

from pathlib import Path
from typing import Annotated

import typer

from autobid.backends.embedded.backup import copy_installation
from autobid.cli.options import Config, Json
from autobid.cli.printing import print_result
from autobid.cli.wiring import installed_settings
from autobid.errors import InputError


def backup(
    out: Annotated[
        Path, typer.Option("--out", help="A new folder, to use as a data folder.")
    ],
    config: Config = None,
    as_json: Json = False,
) -> None:
    settings = installed_settings(config)
    if settings.kafka or settings.redis or settings.history.url:
        raise InputError(
            "This installation keeps data outside storage.folder ([kafka], [redis] or "
            "history.url), so a copy of that folder would not restore it. "
            "Back up the history with its own tools, such as pg_dump."
        )
    files = copy_installation(settings.storage.folder, out)
    size = sum(file.stat().st_size for file in files)
    document = {"out": str(out), "files": [file.name for file in files], "bytes": size}
    text = (
        f"Copied {len(files)} files, {size:,} bytes, to {out}. "
        "To restore, stop autobid and put that folder in the data folder's place."
    )
    print_result(document, text, as_json)

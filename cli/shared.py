"""Options that several commands take."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

if TYPE_CHECKING:
    from app.settings import Settings

READING = "Reading the file"

ModelName = Annotated[str, Argument(metavar="MODEL", help="The model's name, such as bank.")]
File = Annotated[Path, Argument(help="CSV, TSV, Excel, Parquet or JSON, perhaps zipped.")]
Artifacts = Annotated[
    Path | None,
    Option(metavar="DIR", help="Default: PROPENSITY_ARTIFACTS, else ./artifacts."),
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Spread the work over this Dask cluster.")
]
Unknown = Annotated[
    Literal["error", "score"],
    Option(help="What to do with a value that is not among a field's allowed values."),
]
AsOf = Annotated[
    datetime | None,
    Option(formats=["%Y-%m-%d"], metavar="DATE", help="The day of the data, as YYYY-MM-DD."),
]
Encoding = Annotated[
    str | None, Option(help="The text encoding, such as gbk.", rich_help_panel=READING)
]
Sheet = Annotated[str | None, Option(help="The workbook's sheet.", rich_help_panel=READING)]
Decimal = Annotated[
    Literal["point", "comma"] | None, Option(help="The decimal mark.", rich_help_panel=READING)
]
Dates = Annotated[
    Literal["day-first", "month-first"] | None,
    Option(help="How to read a date like 01/02/2024.", rich_help_panel=READING),
]


def settings_with(artifacts: Path | None) -> "Settings":
    from app.settings import read_settings

    settings = read_settings()
    return settings.model_copy(update={"artifacts": artifacts}) if artifacts else settings

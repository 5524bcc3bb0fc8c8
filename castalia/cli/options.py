"""The arguments that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

Site = Annotated[Path, typer.Argument(metavar="SITE.toml", help="The site file.")]
Bundle = Annotated[Path, typer.Argument(metavar="BUNDLE", help="A folder that `train` wrote.")]
Out = Annotated[Path, typer.Option(help="Where to write.")]
Seed = Annotated[int, typer.Option(help="The same seed gives the same result.")]
AnySite = Annotated[Path | None, typer.Argument(metavar="[SITE.toml]", help="The site file.")]
At = Annotated[str | None, typer.Option(metavar="DATE", help="Use history up to this day.")]
History = Annotated[
    str | None, typer.Option(help='In place of a site, as in "female I10@52 bmi_high@55".')
]
Workspace = Annotated[
    Path | None,
    typer.Option(help="Where builds are kept. Else CASTALIA_WORKSPACE, else ./castalia-workspace."),
]
Person = Annotated[str | None, typer.Option(metavar="ID", help="As the extract has it.")]
Age = Annotated[float | None, typer.Option(help="At the end of the typed history.")]
Horizon = Annotated[str, typer.Option(help="Such as 30d, 6m or 1y.")]

"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from napari_msdamil.core.declared import declared
from napari_msdamil.methods.settings import Settings

SETTINGS = declared(Settings)

Inputs = Annotated[
    list[Path], Argument(metavar="INPUT...", help="Slides, folders of slides, cohort tables or studies.")
]
Out = Annotated[Path, Option(help="The folder to write.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what an earlier run wrote there.")]
Mpp = Annotated[float | None, Option(help="µm/px of the slides, in place of what their files state.")]
Device = Annotated[str, Option(help=SETTINGS["device"].description)]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help=SETTINGS["scheduler"].description)]
Features = Annotated[list[str] | None, Option(metavar="DIR", help=SETTINGS["features"].description)]
PatchSide = Annotated[float | None, Option(help=SETTINGS["patch_side"].description)]
Reviews = Annotated[
    Path | None,
    Option(metavar="DIR", help="Use the labels as they were corrected in this study or folder of results."),
]
Event = Annotated[
    str | None,
    Option(metavar="COLUMN", help="The column that says whether a survival time ended in the event."),
]
COLUMNS = {
    "clinical": Annotated[
        Path | None,
        Option(metavar="TABLE", help="A table with a row for each patient, to join to the slides."),
    ],
    "label": Annotated[str | None, Option(metavar="COLUMN", help="The column to predict.")],
    "patient": Annotated[str | None, Option(metavar="COLUMN", help="The column of the patients' IDs.")],
    "site": Annotated[str | None, Option(metavar="COLUMN", help="The column of the hospitals or scanners.")],
    "event": Event,
    "split": Annotated[
        str | None,
        Option(
            metavar="COLUMN",
            help="site keeps each site in one fold, and patient only each patient. Or your own folds: a "
            "column of train, val and test, or of numbers; or CLAM's splits_0.csv, or a folder of them. "
            "none ignores the table's.",
        ),
    ],
}
Encoder = Annotated[str | None, Option(help="The encoder's weights, if they are local.")]
OneSlide = Annotated[
    bool, Option("--one-slide-per-patient", help="Confirm that slides without a patient share none.")
]
Seed = Annotated[int, Option(min=0, help=SETTINGS["seed"].description)]


def of_setting(name: str) -> Any:
    """Return the annotation that makes an option of a setting. `Settings` checks the value."""
    setting = SETTINGS[name]
    kind = setting.kind if setting.kind in (bool, int, float) else str
    if name == "features":
        return Features
    flag = [f"--{name.replace('_', '-')}"] if setting.default is False else []
    text = (
        f"{setting.description} One of: {', '.join(setting.choices)}."
        if setting.choices
        else setting.description
    )
    return Annotated[kind | None, Option(*flag, help=text, show_default=setting.default is not None)]

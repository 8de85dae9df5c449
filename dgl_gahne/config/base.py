"""What all config sections share."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field


class Section(BaseModel):
    """Every field has a `description`: docs/config.md is generated from them."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )


class DataSection(Section):
    """What every data source takes."""

    root: Path | None = Field(
        None,
        description="Folder of the data files: relative to the config file, or to the working "
        "directory when given as an override. Default: the config file's folder, or the cache for "
        "data that is downloaded.",
    )
    cache: Path | None = Field(
        None,
        description="Folder for downloads and prepared graphs. Default: `$GAHNE_CACHE`, else "
        "`~/.cache/dgl-gahne`.",
    )
    directed: list[str] = Field(
        [],
        description="Names of same-type relations that get two directed channels instead of one "
        "symmetric channel.",
    )

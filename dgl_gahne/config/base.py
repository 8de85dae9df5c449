"""What all config sections share."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator


def chosen(default: Any, description: str, **limits: Any) -> Any:
    """A field that is `auto` unless it is given. `default` is its value where no rule applies."""
    return Field(default, description=description, json_schema_extra={"auto": True}, **limits)


class Section(BaseModel):
    """Every field has a `description`: docs/config.md is generated from them."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,  # a traceback would show the password in a refused address
    )

    @model_validator(mode="before")
    @classmethod
    def _auto_is_not_given(cls, values: Any) -> Any:
        auto = [name for name, field in cls.model_fields.items() if field.json_schema_extra]
        if not isinstance(values, dict):
            return values
        return {key: value for key, value in values.items() if key not in auto or value != "auto"}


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
    sparse_features: bool = Field(
        True,
        description="Keep text, categories and sparse matrices of more than 128 columns sparse, "
        "weighted by TF-IDF, and give the layers a projection of them. If false, each is stored as "
        "dense columns of 0 and 1, and fewer spellings of dates and numbers are recognised.",
    )
    numeric_labels: bool = Field(
        False, description="Read the labels as numbers, not as classes. `task: regression` sets it."
    )
    directed: list[str] | Literal["all"] = Field(
        [],
        description="Names of same-type relations that get two directed channels instead of one "
        "symmetric channel, or `all`.",
    )

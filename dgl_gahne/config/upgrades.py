"""Brings the settings that an earlier release stored up to date.

A run stores every setting, so one that it lacks was added later. Whoever adds or renames a setting
enters it here, and stored runs then go on as they began.
"""

from collections.abc import Mapping
from typing import Any

Flat = dict[str, Any]  # settings by key path, such as "model.hidden"

# For each added setting, the value that does what releases without it did.
ADDED: Flat = {
    "data.sparse_features": False,
    "model.layer_width": None,
    "model.own_layer": False,
    "model.label_inputs": "leave_one_out",
    "model.structure_width": 128,
    "train.keep_by": None,
    "train.tune_decisions": False,
    "train.lr_half_life": None,
    "train.start_from": None,
    "link.restore": False,
    "link.asymmetric": False,
    "link.hops": 2,
    "link.not_spread": [],
    "link.relation_loss": 0.0,
    "link.community": False,
}
RENAMED: dict[str, str] = {}


def flatten(settings: Mapping[str, Any]) -> Flat:
    flat: Flat = {}
    for name, value in settings.items():
        section = value if isinstance(value, dict) and "." not in name else {"": value}
        flat |= {f"{name}.{key}".rstrip("."): setting for key, setting in section.items()}
    return flat


def nest(flat: Flat) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for path, value in flat.items():
        name, _, key = path.partition(".")
        settings[name] = settings.get(name, {}) | {key: value} if key else value
    return settings


def upgraded(stored: Flat) -> Flat:
    return ADDED | {RENAMED.get(key, key): value for key, value in stored.items()}

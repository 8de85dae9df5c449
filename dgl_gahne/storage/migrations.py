"""Converts what format version 1 stored: a network, a table of vectors and a checkpoint."""

import re
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

Tensors = dict[str, Tensor]
_NO_INPUTS = {"widths": (), "spaces": ()}
_RENAMED = {
    r"aggregators\.(\d+)": r"layers.\1.aggregator",
    r"first\.whole_weight": "whole_weights.0",
    r"arc_weights": "etype_weights",
    r"first_arcs": "first_etypes",
}


def network_v1(old: Tensors, weights: Tensors | None = None) -> Tensors:
    """`old` holds a network's weights, or one tensor of Adam's state for each of `weights`."""
    weights, new, thetas = weights or old, {}, defaultdict(list)
    joint = "links.weight" in weights and weights["classifier"].numel() > 0
    for name, tensor in sorted(old.items(), key=lambda item: (len(item[0]), item[0])):
        later = re.fullmatch(r"later\.(\d+)\.(\w+)", name)
        if name == "learned_table":
            new[name] = tensor
        elif name == "links.weight":
            new[f"head.{'link.' * joint}weight"] = tensor
            new[f"head.{'link.' * joint}offset"] = torch.zeros(weights[name].shape[1])
        elif name == "classifier":
            new.setdefault(f"head.{'classification.' * joint}weight", tensor)
        elif name.startswith("first.channel_weights."):
            thetas[0].append(tensor)
        elif later and later[2] == "channel_weights":
            # A mask hid the channels that no loss reaches. Now their weights are zero.
            mask = weights[f"later.{later[1]}.reached"][:, None, None]
            thetas[int(later[1]) + 1] = list(tensor * mask) if tensor.dim() else [tensor]
        elif later and later[2] == "whole_weight":
            new[f"network.whole_weights.{int(later[1]) + 1}"] = tensor
        elif not later:
            for pattern, replacement in _RENAMED.items():
                name = re.sub(pattern, replacement, name)
            new[f"network.{name}"] = tensor
    for layer, parts in thetas.items():  # a step count is one for all channels
        new[f"network.layers.{layer}.weight"] = torch.cat(parts) if parts[0].dim() else parts[0]
    return new


def checkpoint_v1(old: Tensors) -> Tensors:
    if "model/learned_table" not in old:  # a shallow method's, which has not changed
        return old
    groups: dict[str, Tensors] = defaultdict(dict)
    for key, tensor in old.items():
        part, name, *moment = key.split("/")
        groups["/".join([part, "{}", *moment])][name] = tensor
    return {
        key.format(name): tensor
        for key, group in groups.items()
        for name, tensor in network_v1(group, groups["model/{}"]).items()
    }


def model_v1(old: Tensors, saved: dict[str, Any]) -> tuple[Tensors, dict[str, Any]]:
    types = saved["schema"]["node_types"]
    spec = {key: saved[key] for key in ("schema", "fingerprint", "generated", "encoders")}
    if "learned" in saved:
        vectors = [old.pop(key) for name in types if (key := f"vectors/{name}") in old]
        tensors = {name.removeprefix("method/"): tensor for name, tensor in old.items()}
        return tensors | {"learned_table": torch.cat(vectors)}, spec | {"plan": _NO_INPUTS}
    target, links = saved["target"], saved.get("scores_links")
    skips = [bool(saved["own_width"]) and name == target["node_type"] for name in types]
    spec |= {key: saved[key] for key in {"config", "plan", "known_labels"} & {*saved}}
    spec["skip_spaces"] = [[node_type] * has for node_type, has in enumerate(skips)]
    if width := saved.get("label_width"):
        spec["label_shape"] = width // len(target["classes"]), len(target["classes"])
    task = {"classification": target} if links and target else target
    return network_v1(old), spec | {"task": task}

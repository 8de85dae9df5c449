"""Does a command's work through the Python API. It takes the same arguments as `gahne`.

`frames` is `train` with the edge tables read by pandas first, and `one-node` embeds a new node
that has one edge.
"""

import sys
from pathlib import Path

import dgl_gahne


def _train_on_frames(config: Path, overrides: list[str]) -> None:
    import pandas as pd

    frames = {path.name: pd.read_csv(path) for path in config.parent.glob("relation*.csv")}
    dgl_gahne.train(config, *overrides, frames=frames)


def main(arguments: list[str]) -> None:
    match arguments:
        case ["train", "--config", config, *overrides]:
            dgl_gahne.train(config, *overrides)
        case ["frames", "--config", config, *overrides]:
            _train_on_frames(Path(config), overrides)
        case ["embed", run, "--out", out, *overrides]:
            dgl_gahne.load_run(run).embed(out, *overrides)
        case ["neighbors" | "links" as query, run, node_type, node_id]:
            print(getattr(dgl_gahne.load_run(run).embeddings, query)(node_type, node_id))
        case ["one-node", run, node_type, relation, other_id]:
            print(dgl_gahne.load_run(run).embed_node(node_type, {relation: [int(other_id)]}))
        case _:
            sys.exit(f"No function for: {' '.join(arguments)}")


if __name__ == "__main__":
    main(sys.argv[1:])

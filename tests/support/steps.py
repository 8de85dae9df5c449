"""Every kind of training step, on any device."""

from dgl_gahne.training.loader import Loader
from dgl_gahne.training.optimizer import Optimizer
from dgl_gahne.training.trainer import Step
from tests.support.graphs import academic, assembled, prepared

_PATHS = "model.metapaths=[[paper, author, paper], [paper, paper]]"
SETTINGS = [
    ("model.aggregator=gated",),
    ("model.aggregator=mean", "model.inputs=mean", "model.label_inputs=leave_one_out"),
    ("model.aggregator=attention", "model.inputs=learned", "model.order=2"),
    ("model.aggregator=pooling", "model.inputs=mean", "sampling.first_hop=sampled"),
    ("model.branches=whole_twice", "model.layers=3"),
    ("task=joint", "sampling.batch_size=50"),
    ("task=link", "sampling.batch_size=50"),
    *(
        (f"model.name={name}", f"task={task}", "model.heads=2", _PATHS, "link.relations=[cites]")
        for name in ("gcn", "gat", "han", "dhne", "rgcn")
        for task in ("classification", "link")
    ),
    ("model.hidden=2",),  # the classes are coded
]
SAMPLED = ("sampling.batch_size=6", "sampling.fanout=2", "model.dropout=0.5")


def stepper(settings, device):
    model = assembled(prepared(academic(weighted=True)), *SAMPLED, *settings, device=device)[2]
    loader = Loader(model)
    return loader, Step(model, Optimizer(model, 0.01, 0.0005), loader.bfloat16), model

"""Layers: the equations, and nothing of training."""

from dgl_gahne.nn.gahne_conv import GahneConv

__all__ = ["GahneConv"]

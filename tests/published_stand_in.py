"""A module with the published TFGFormer's weight names and calling convention."""

import torch
from torch import nn


class StandIn(nn.Module):
    def __init__(self, case):
        super().__init__()
        for name, array in case.weights().items():
            *path, leaf = name.split(".")
            owner = self
            for step in path:
                if not hasattr(owner, step):
                    owner.add_module(step, nn.ModuleList() if step == "layers" else nn.Module())
                owner = getattr(owner, step)
            if leaf.startswith("running_"):
                owner.register_buffer(leaf, torch.tensor(array))
                owner.register_buffer("num_batches_tracked", torch.tensor(7))
            else:
                owner.register_parameter(leaf, nn.Parameter(torch.tensor(array)))
        self.layers[0].MSDF.patch_embed.img_size = (case.sensors, case.samples)
        self.compute = case.model().forward  # a bound method, so that its weights are not listed

    def forward(self, x):
        return self.compute(x, x != 0)

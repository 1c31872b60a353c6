"""What both networks have in common as modules."""

from __future__ import annotations

from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from shmfast.networks.architecture import Architecture
from shmfast.networks.recorded_options import (
    OPTIONS_ENTRY,
    check_options,
    encoded_options,
    pop_options,
)
from shmfast.networks.weights import Network

Self = TypeVar("Self", bound="ReferenceNetwork")


class ReferenceNetwork(nn.Module):
    """A module whose state dict records its options, and does not load into another variant."""

    architecture: Architecture

    @classmethod
    def _from_network(cls: type[Self], network: Network) -> Self:
        with torch.random.fork_rng(devices=[]):  # the initial weights are thrown away
            model = cls(**vars(network.architecture))
        model.load_state_dict({name: torch.from_numpy(w) for name, w in network.weights.items()})
        return model.eval()

    def get_extra_state(self) -> Tensor:
        return torch.tensor(encoded_options(self.architecture))

    def set_extra_state(self, state: Tensor) -> None:
        """The options were checked before anything was loaded, and never change."""

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *others: Any) -> None:
        check_options(pop_options(state, prefix), self.architecture)
        state[prefix + OPTIONS_ENTRY] = self.get_extra_state()  # in PyTorch's own copy
        super()._load_from_state_dict(state, prefix, *others)

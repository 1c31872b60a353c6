"""The two networks in plain, trainable PyTorch: the definition that every engine must match."""

from shmfast.networks.architecture import TFGFormerArchitecture
from shmfast.networks.reference.hat import HAT
from shmfast.networks.reference.tfgformer import TFGFormer
from shmfast.networks.weights import Network


def reference(network: Network) -> TFGFormer | HAT:
    """The module that a snapshot describes, in eval mode."""
    if isinstance(network.architecture, TFGFormerArchitecture):
        return TFGFormer._from_network(network)
    return HAT._from_network(network)

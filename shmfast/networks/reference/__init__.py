"""The two networks in plain, trainable PyTorch: the definition that every engine must match."""

from shmfast.networks.architecture import TFGFormerArchitecture
from shmfast.networks.reference.hat import HAT
from shmfast.networks.reference.tfgformer import TFGFormer
from shmfast.networks.weights import Network


def reference(network: Network) -> TFGFormer | HAT:
    """The module that a snapshot describes, in eval mode."""
    sizes = network.architecture
    if not isinstance(sizes, TFGFormerArchitecture):
        return HAT.from_state_dict(network.weights, sizes.classes)
    options = {name: value for name, value in vars(sizes).items() if name != "blocks"}
    return TFGFormer.from_state_dict(network.weights, **options)

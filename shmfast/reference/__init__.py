"""The two networks in plain, trainable PyTorch: the definition that every engine must match."""

from shmfast.architecture import TFGFormerArchitecture
from shmfast.reference.hat import HAT
from shmfast.reference.tfgformer import TFGFormer
from shmfast.weights import Network


def reference(network: Network) -> TFGFormer | HAT:
    """The module that a snapshot describes, in eval mode."""
    sizes = network.architecture
    if not isinstance(sizes, TFGFormerArchitecture):
        return HAT.from_state_dict(network.weights)
    return TFGFormer.from_state_dict(
        network.weights, sizes.sensors, sizes.samples, sizes.gate, sizes.fft_window
    )

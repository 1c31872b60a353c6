"""`shmfast bench` on the family of networks. No test looks at a time."""

import pytest

from shmfast.engines.backends.cpu import CpuRunner
from shmfast.jobs.bench import Workload, describe, random_network
from shmfast.networks.architecture import PARTS, HATArchitecture, TFGFormerArchitecture
from shmfast.networks.cost import tfgformer_flops


@pytest.mark.parametrize("without", [(), *PARTS, PARTS])
def test_the_ops_that_are_counted_are_those_that_run(without):
    sizes = TFGFormerArchitecture(4, 100, 1, without=without)
    workload, seconds = Workload.of(sizes, 1), {}
    CpuRunner(random_network(sizes), 1).native.run(*workload.inputs, seconds=seconds)
    assert seconds.keys() == workload.flops.keys()


def test_layers_and_flush_windows_count():
    def flops(op, **changes):
        return tfgformer_flops(TFGFormerArchitecture(**changes))[op]

    assert flops("mlp", layers=3) == 1.5 * flops("mlp")
    assert flops("time fft", fft_window=8) == flops("time fft", fft_window=8, sensors=24)


def test_a_variant_is_named_by_what_differs():
    assert describe(TFGFormerArchitecture()) == "TFGFormer, 20 x 1024, 6 blocks"
    sizes = TFGFormerArchitecture(6, 600, 1, fft_window=(4, 8), without=("gate",))
    assert describe(sizes) == "TFGFormer, 6 x 600, 1 block, FFT window 4 x 8, without gate"
    assert describe(HATArchitecture(("a", "b"))) == "HAT, one hour of one channel, 2 classes"

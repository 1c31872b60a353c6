"""Whether irfft2 computes on this GPU what it does on a CPU: python -m benchmarks.gpu.irfft

After TFGFormer's GELU a spectrum is not Hermitian: once the rows are transformed back, its first
and last bins have imaginary parts. A CPU drops those, and so does shmfast. cuFFT promises nothing,
and a checkpoint that was trained with it has learnt whatever it does.
"""

from __future__ import annotations

import argparse
import itertools
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

# From a spectrum to a map, (batch, channels, rows, samples), both on the CPU.
Inverse = Callable[[Tensor], Tensor]
SIZES = [(20, 1024), (16, 1024), (6, 256), (16, 16), (8, 8)]


def inverse_on(device: str, channels_last: bool, spectrum: Tensor) -> Tensor:
    """cuFFT chooses its algorithm by the layout too."""
    spectrum = spectrum.to(device)
    if not channels_last:
        return torch.fft.irfft2(spectrum).cpu()
    return torch.fft.irfft2(spectrum.movedim(1, 3).contiguous(), dim=(1, 2)).movedim(3, 1).cpu()


def difference(inverse: Inverse, spectrum: Tensor) -> float:
    expected = torch.fft.irfft2(spectrum.to(torch.cdouble))
    return float((inverse(spectrum) - expected).norm() / expected.norm())


def leaks(inverse: Inverse, shape: tuple[int, ...]) -> Iterator[str]:
    """Where each imaginary part that a CPU drops goes. The transform is linear, so that is all."""
    for (name, k), row in itertools.product((("zero", 0), ("Nyquist", -1)), (0, 1)):
        by_row = torch.zeros(shape, dtype=torch.cfloat)
        by_row.imag[0, 0, row, k] = 1
        response = inverse(torch.fft.fft(by_row, dim=2))
        response *= response.shape[3]
        for place in (response.abs().amax(3) > 1e-3).nonzero().tolist()[:4]:
            samples = response[tuple(place)]
            repeats = torch.allclose(samples[2:], samples[:-2], atol=1e-3)
            first = ", ".join(f"{value:+.3f}" for value in samples[: 2 if repeats else 8].tolist())
            yield (
                f"i in row {row}'s {name} bin adds ({first}, {'in turn' if repeats else '...'}) / "
                f"{len(samples)} to (item, channel, row) {tuple(place)}"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="on the CPU, to test this program")
    device = "cpu" if parser.parse_args().tiny else "cuda"
    print("The relative difference from a CPU's result. Rounding alone gives about 1e-7.\n")
    print("| size | batch | channels | Hermitian | not Hermitian |\n|" + " --- |" * 5)
    notes = []
    for (rows, samples), batch, last in itertools.product(SIZES, (1, 16), (False, True)):
        inverse, shape = partial(inverse_on, device, last), (batch, 32, rows, samples // 2 + 1)
        spectrum = torch.randn(shape, dtype=torch.cfloat)
        hermitian = torch.fft.rfft2(torch.fft.irfft2(spectrum))
        control, found = difference(inverse, hermitian), difference(inverse, spectrum)
        case = f"{rows} x {samples}", str(batch), "last" if last else "first"
        print(f"| {' | '.join(case)} | {control:.0e} | {found:.0e} |")
        if found > 1e-5:
            notes += ["- {}, batch {}, channels {}:".format(*case)]
            notes += [f"  - {leak}" for leak in leaks(inverse, shape)]
    print("", *notes or ["They agree in every case."], sep="\n")


if __name__ == "__main__":
    main()

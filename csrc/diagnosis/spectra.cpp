#include "diagnosis/spectra.h"

#include <algorithm>
#include <numeric>

#include "diagnosis/sums.h"

namespace shmfast::diagnosis {
namespace {

typedef double Pair __attribute__((vector_size(16)));

template <class T>
struct Complex {
  T real, imag;
};

size_t power_of_two(double least) {
  size_t size = 1;
  while (size < least) size *= 2;
  return size;
}

// exp(-i k angle) for each k below count. Products of a coarse and a fine turn save most sines.
std::vector<Complex<double>> turns(size_t count, double angle) {
  constexpr size_t kFine = 256;
  std::vector<Complex<double>> found(count);
  for (size_t k = 0; k < count; ++k) {
    if (k < kFine || k % kFine == 0) {
      found[k] = {std::cos(k * angle), -std::sin(k * angle)};
    } else {
      const Complex<double> a = found[k % kFine], b = found[k - k % kFine];
      found[k] = {a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real};
    }
  }
  return found;
}

std::vector<double> hann(size_t size) {
  std::vector<double> window;
  for (const auto& turn : turns(size, 2 * M_PI / (size - 1)))
    window.push_back(0.5 - 0.5 * turn.real);
  return window;
}

// A Fourier transform in place, which leaves the frequencies in bit-reversed order.
template <class T>
void transform(Complex<T>* x, size_t size, const Complex<double>* turn, size_t stride) {
  if (size == 4) {
    const Complex<T> a{x[0].real + x[2].real, x[0].imag + x[2].imag};
    const Complex<T> b{x[1].real + x[3].real, x[1].imag + x[3].imag};
    const Complex<T> c{x[0].real - x[2].real, x[0].imag - x[2].imag};
    const Complex<T> d{x[1].imag - x[3].imag, x[3].real - x[1].real};
    x[0] = {a.real + b.real, a.imag + b.imag}, x[1] = {a.real - b.real, a.imag - b.imag};
    x[2] = {c.real + d.real, c.imag + d.imag}, x[3] = {c.real - d.real, c.imag - d.imag};
    return;
  }
  const size_t half = size / 2;
  for (size_t k = 0; k < half; ++k) {
    const Complex<T> a = x[k], b = x[half + k], d{a.real - b.real, a.imag - b.imag};
    const Complex<double> w = turn[k * stride];
    x[k] = {a.real + b.real, a.imag + b.imag};
    x[half + k] = {d.real * w.real - d.imag * w.imag, d.real * w.imag + d.imag * w.real};
  }
  transform(x, half, turn, 2 * stride), transform(x + half, half, turn, 2 * stride);
}

// Calls visit(place, frequency) for each place of a transform's result.
template <class Visit>
void each_frequency(size_t size, const Visit& visit) {
  for (size_t place = 0, frequency = 0; place < size; ++place) {
    visit(place, frequency);
    size_t bit = size / 2;
    for (; frequency & bit; bit /= 2) frequency ^= bit;
    frequency |= bit;
  }
}

}  // namespace

ShortSpectra::ShortSpectra(const Samples& x, double rate) {
  const size_t size = power_of_two(std::max(2 * rate, 32.0)), segments = x.size() / size;
  bins = size / 2 + 1, block_rows = kSegments * size, whole_blocks = segments / kSegments;
  power.resize((segments + kSegments - 1) / kSegments * bins);
  const double mean = mean_of_measured(x.data(), x.size());
  const std::vector<double> window = hann(size), none(size, mean);
  const auto turn = turns(size / 2, 2 * M_PI / size);
  std::vector<Complex<Pair>> four(size);
  std::vector<Pair> sums(size);
  // Two real segments make one complex one, whose power at f and -f adds up to theirs at f.
  for (size_t first = 0; first < segments; first += 4) {
    const double* part[4];
    for (size_t s = 0; s < 4; ++s)
      part[s] = first + s < segments ? &x[(first + s) * size] : &none[0];
    for (size_t i = 0; i < size; ++i) {
      const auto windowed = [&](int s) {
        const Pair centred = Pair{part[s][i], part[s + 1][i]} - mean;
        return centred == centred ? centred * window[i] : Pair{};
      };
      four[i] = {windowed(0), windowed(2)};
    }
    transform(four.data(), size, turn.data(), 1);
    for (size_t i = 0; i < size; ++i) {
      sums[i] += four[i].real * four[i].real + four[i].imag * four[i].imag;
    }
    if ((first + 4) % kSegments && first + 4 < segments) continue;
    double* block = &power[first / kSegments * bins];
    each_frequency(size, [&](size_t place, size_t frequency) {
      block[std::min(frequency, size - frequency)] += (sums[place][0] + sums[place][1]) / 2;
      sums[place] = Pair{};
    });
  }
}

double tone_share(const Samples& x) {
  const size_t size = power_of_two(std::max<size_t>(x.size(), 4));
  const double mean = mean_of_measured(x.data(), x.size());
  double largest = 0;
  for (const double value : x) largest = std::max(largest, std::abs(value - mean));
  std::vector<Complex<double>> padded(size);
  const std::vector<double> window = hann(x.size());
  for (size_t i = 0; i < x.size(); ++i) {
    padded[i].real = zero_if_lost(x[i] - mean) / largest * window[i];
  }
  transform(padded.data(), size, turns(size / 2, 2 * M_PI / size).data(), 1);
  std::vector<double> power(size / 2 + 1);
  each_frequency(size, [&](size_t place, size_t frequency) {
    const auto [real, imag] = padded[place];
    if (frequency < power.size()) power[frequency] = real * real + imag * imag;
  });
  const size_t peak = std::max_element(&power[0], &power[power.size() * 9 / 10]) - &power[0];
  const size_t width = 4.0 * size / x.size() + peak / 200.0;
  const auto sum = [&](size_t first, size_t stop) {
    return std::reduce(power.begin() + first, power.begin() + std::min(stop, power.size()));
  };
  return sum(peak - std::min(peak, width), peak + width + 1) / sum(0, power.size());
}

}  // namespace shmfast::diagnosis

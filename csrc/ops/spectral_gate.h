// FM: irfft2(GELU(rfft2(x) · W1) · W2), in three passes over the map.
//
// The first and last are FFTs along time. The middle one is local to a time bin: the DFT along
// sensors, both complex matmuls and the inverse DFT all run on a few bins at a time, in cache.
#pragma once

#include "ops/grid.h"
#include "ops/matmul.h"
#include "ops/time_fft.h"
#include "runtime/team.h"

namespace shmfast::SHMFAST_TARGET {

// One frequency of all channels: 32 real parts, then 32 imaginary parts.
constexpr int kFrequency = 2 * kWidth;
// Frequencies in one matmul: with the weights' 24 KB, they fill L1.
constexpr int kMixedTogether = 12;
// About this many frequencies are gathered at once, in whole time bins.
constexpr int kGathered = 60;

struct SpectralScratch {
  static constexpr int kHalf = round_up(kMaxSensors / 2 + 1, kRowStep);
  float frequencies[kMaxSensors * kFrequency];
  float even[kHalf * kFrequency], odd[kHalf * kFrequency];
  float cosines[kHalf * kFrequency], sines[kHalf * kFrequency];
  float sums[kMixedTogether * kWidth], shared[kMixedTogether * kWidth];
  float hidden[kMixedTogether * kFrequency];
};
static_assert(sizeof(SpectralScratch) <= kScratchFloats * sizeof(float));

// The channels that share a lane of the time transform: c and c + 16.
using Twins = Complex<Pack<2>>;

SHMFAST_INLINE Twins load_twins(const float* frequencies, int row, int lane) {
  const float* from = frequencies + row * kFrequency + lane;
  return {Pack<2>::at(from, kHalfWidth), Pack<2>::at(from + kWidth, kHalfWidth)};
}
SHMFAST_INLINE void store_twins(float* frequencies, int row, int lane, const Twins& z) {
  store(frequencies + row * kFrequency + lane, z.re, kHalfWidth);
  store(frequencies + row * kFrequency + lane + kWidth, z.im, kHalfWidth);
}

// One time bin of one window, down the rows of the spectrum.
struct TimeBin {
  float *positive, *negative;
  ptrdiff_t pitch;

  SHMFAST_INLINE void prefetch_row(int row) const {
    prefetch(positive, row * pitch, kWidth);
    prefetch(negative, row * pitch, kWidth);
  }
  // Separates the two real signals' spectra, doubled.
  SHMFAST_INLINE Twins get(int row, int lane) const {
    const Point p = load_point(positive + row * pitch + lane);
    const Point n = load_point(negative + row * pitch + lane);
    return {{p.re + n.re, p.im + n.im}, {p.im - n.im, n.re - p.re}};
  }
  // Joins them again. A real signal has no imaginary part at zero or Nyquist, so that is dropped.
  SHMFAST_INLINE void put(int row, int lane, Twins z) const {
    if (positive == negative) z.im = Pack<2>::all(0);
    store_point(positive + row * pitch + lane, {z.re.v[0] - z.im.v[1], z.re.v[1] + z.im.v[0]});
    store_point(negative + row * pitch + lane, {z.re.v[0] + z.im.v[1], z.re.v[1] - z.im.v[0]});
  }
};

__attribute__((noinline)) inline void multiply_rows(int rows, int depth, Left matrix,
                                                    const float* in, float* out) {
  multiply<Identity, kPanelVectors, Floats>(rows, kFrequency, depth, matrix,
                                            row_major(in, kFrequency), FromZero{},
                                            Into{out, kFrequency});
}

// The DFT of any length along sensors. Rows n and -n share their cosines and sines, so their sum
// and difference need two real matmuls of half the size: a quarter of the complex one's work.
template <bool Inverse, class Get, class Put>
SHMFAST_INLINE void sensor_dft(const FourierTables& tables, SpectralScratch& scratch,
                               const Get& get, const Put& put) {
  const int rows = tables.rows, half = rows / 2 + 1, pairs = (rows - 1) / 2;
  for (int n = 0; n < half; ++n) {
    for (int lane = 0; lane < kHalfWidth; lane += kLanes) {
      if (n == 0 || n > pairs) {
        store_twins(scratch.even, n, lane, get(n, lane));
        continue;
      }
      const Twins up = get(n, lane), down = get(rows - n, lane);
      store_twins(scratch.even, n, lane, up + down);
      store_twins(scratch.odd, n - 1, lane, up - down);
    }
  }
  multiply_rows(round_up(half, kRowStep), half, {tables.cosine, half}, scratch.even,
                scratch.cosines);
  if (pairs > 0) {
    multiply_rows(round_up(pairs, kRowStep), pairs, {tables.sine + half + 1, half}, scratch.odd,
                  scratch.sines);
  }
  for (int k = 0; k < half; ++k) {
    for (int lane = 0; lane < kHalfWidth; lane += kLanes) {
      const Twins cosines = load_twins(scratch.cosines, k, lane);
      if (k == 0 || k > pairs) {
        put(k, lane, cosines);
        continue;
      }
      const Twins sines = load_twins(scratch.sines, k - 1, lane);
      put(Inverse ? k : rows - k, lane, cosines.plus_i(sines));
      put(Inverse ? rows - k : k, lane, cosines.minus_i(sines));
    }
  }
}

template <class Activation>
__attribute__((noinline)) void complex_linear(int rows, const float* in, ComplexMatrix matrix,
                                              SpectralScratch& scratch, float* out) {
  for (int r = 0; r < rows; ++r) {
    const float* z = in + r * kFrequency;
    store(scratch.sums + r * kWidth, Channels::at(z) + Channels::at(z + kWidth));
  }
  Operand<kMixedTogether, kWidth> one;
  multiply(rows, kWidth, kWidth, one.left(scratch.sums, rows, kWidth, kWidth),
           packed(matrix.shared, kWidth), FromZero{}, Into{scratch.shared, kWidth});
#pragma GCC unroll 1
  for (int part = 0; part < 2; ++part) {
    multiply<Activation>(rows, kWidth, kWidth,
                         one.left(in + (1 - part) * kWidth, rows, kWidth, kFrequency),
                         packed(part ? matrix.imag : matrix.real, kWidth),
                         From{scratch.shared, kWidth}, Into{out + part * kWidth, kFrequency});
  }
}

// The time-transformed map. Its rows are padded so that one bin's rows fall in different cache
// sets.
struct Spectrum {
  float* data;
  int windows_in_row, bins_in_window, bins;
  ptrdiff_t pitch;

  SHMFAST_INLINE TimeBin bin(const FourierTables& tables, int index) const {
    const int window = index / bins_in_window;
    const BinPlaces places = bin_places(index % bins_in_window);
    float* corner = data + window / windows_in_row * tables.rows * pitch +
                    window % windows_in_row * tables.samples * kWidth;
    return {corner + places.positive * kWidth, corner + places.negative * kWidth, pitch};
  }
};

inline void gate_bins(const FourierTables& tables, const SpectralWeights& weights,
                      const Spectrum& spectrum, int first, int count, ThreadState& thread) {
  auto& scratch = *reinterpret_cast<SpectralScratch*>(thread.scratch);
  OpTimer timer(thread, Op::kSensorDft);
  for (int i = 0; i < count; ++i) {
    const TimeBin bin = spectrum.bin(tables, first + i);
    float* frequencies = scratch.frequencies + i * tables.rows * kFrequency;
    sensor_dft<false>(
        tables, scratch, [&](int row, int lane) SHMFAST_LAMBDA { return bin.get(row, lane); },
        [&](int row, int lane, Twins z) SHMFAST_LAMBDA { store_twins(frequencies, row, lane, z); });
  }

  timer.switch_to(Op::kSpectralMlp);
  TimeBin upcoming{};
  const int total = round_up(count * tables.rows, kRowStep);
  for (int row = 0; row < total; row += kMixedTogether) {
    const int rows = smaller(kMixedTogether, total - row);
    float* frequencies = scratch.frequencies + row * kFrequency;
    // The next bins are scattered over all the rows, where no hardware prefetcher looks.
    for (int next = row; next < row + rows && first + count + next / tables.rows < spectrum.bins;
         ++next) {
      if (next % tables.rows == 0)
        upcoming = spectrum.bin(tables, first + count + next / tables.rows);
      upcoming.prefetch_row(next % tables.rows);
    }
    complex_linear<Gelu>(rows, frequencies, weights.w1, scratch, scratch.hidden);
    complex_linear<Identity>(rows, scratch.hidden, weights.w2, scratch, frequencies);
  }

  timer.switch_to(Op::kSensorDft);
  for (int i = 0; i < count; ++i) {
    const TimeBin bin = spectrum.bin(tables, first + i);
    const float* frequencies = scratch.frequencies + i * tables.rows * kFrequency;
    sensor_dft<true>(
        tables, scratch,
        [&](int row, int lane) SHMFAST_LAMBDA { return load_twins(frequencies, row, lane); },
        [&](int row, int lane, Twins z) SHMFAST_LAMBDA { bin.put(row, lane, z); });
  }
}

// out += skip * in + FM(in). `wide` has room for the spectrum.
inline void add_spectral_gate(const Team& team, const FourierTables& tables,
                              const SpectralWeights& weights, const float* skip, Map in, Map out,
                              float* wide) {
  const int windows_in_row = in.columns / tables.samples, bins_in_window = tables.samples / 2 + 1;
  const int bins = in.rows / tables.rows * windows_in_row * bins_in_window;
  const Spectrum spectrum{wide, windows_in_row, bins_in_window, bins, (in.columns + 3) * kWidth};
  const auto bins_at = [&](int row, int column) {
    return wide + row * spectrum.pitch + column * kWidth;
  };
  const SpanLengths whole_windows{tables.samples, larger(tables.samples, 256)};

  for_each_span(team, in, whole_windows, [&](Span span, ThreadState& thread) {
    const OpTimer timer(thread, Op::kTimeFft);
    for (int column = span.column; column < span.column + span.count; column += tables.samples) {
      time_fft(tables, in.at(span.row, column), bins_at(span.row, column));
    }
  });

  const int together = larger(1, kGathered / tables.rows);
  team.for_each(divide_up(bins, together), [&](int task, ThreadState& thread) {
    const int first = task * together;
    gate_bins(tables, weights, spectrum, first, smaller(together, bins - first), thread);
  });

  for_each_span(team, in, whole_windows, [&](Span span, ThreadState& thread) {
    const OpTimer timer(thread, Op::kTimeFft);
    for (int column = span.column; column < span.column + span.count; column += tables.samples) {
      const float* x = in.at(span.row, column);
      float* y = out.at(span.row, column);
      inverse_time_fft(tables, bins_at(span.row, column), [=](int at, Point z) SHMFAST_LAMBDA {
        const Point scale = load_point(skip + (at & (kWidth - 1))), input = load_point(x + at);
        store_point(y + at, load_point(y + at) + Point{fma(scale.re, input.re, z.re),
                                                       fma(scale.im, input.im, z.im)});
      });
    }
  });
}

}  // namespace shmfast::SHMFAST_TARGET

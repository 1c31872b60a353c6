// FM: irfft2(GELU(rfft2(x) · W1) · W2).
//
// What lies between the FFTs along time is local to a time bin: the FFT along sensors, both complex
// matmuls and the inverse FFT all run on a few bins at a time, in cache.
#pragma once

#include "ops/grid.h"
#include "ops/matmul.h"
#include "ops/sensor_fft.h"
#include "ops/time_fft.h"
#include "runtime/team.h"

namespace shmfast::SHMFAST_TARGET {

// Frequencies in one matmul: with the weights' 24 KB, they fill L1.
constexpr int kMixedTogether = kLanes == 16 ? 16 : 12;
// About this many frequencies are gathered at once, in whole time bins.
constexpr int kGathered = 5 * kMixedTogether;

// Two longer windows, each with its bins, would not fit in the 1 MB of L2 that comes with AVX-512.
// With Zen 3's 512 KB, fetching costs more than it saves.
constexpr int kLongestFetched = kLanes == 16 ? 1024 : 0;

struct SpectralScratch {
  float frequencies[kMaxSensors * kFrequency];
  OddStageScratch odd_stage;
  LeftBuffer<kMixedTogether, kFrequency> parts;
  LeftBuffer<kMixedTogether, kWidth> sums;
  float shared[kMixedTogether * kWidth];
  float hidden[kMixedTogether * kFrequency];
};
static_assert(sizeof(SpectralScratch) <= kScratchFloats * sizeof(float));

// One time bin of one window, down the rows of the spectrum. Channels c and c + 16 share a complex
// signal there, whose bins at a frequency and at its negative together hold both.
struct TimeBin {
  static constexpr int kTwin = kWidth / 2;
  Samples positive, negative;
  int rows, pitch;

  SHMFAST_INLINE void prefetch_row(int row) const {
    prefetch(positive.data, row * pitch, kWidth);
    prefetch(negative.data, row * pitch, kWidth);
  }
  template <class Body>
  SHMFAST_INLINE void for_each(const Body& body) const {
    for (int row = 0; row < rows; ++row) {
      SHMFAST_UNROLL
      for (int lane = 0; lane < kTwin; lane += kLanes)
        body(row * pitch + lane, row * kFrequency + lane);
    }
  }
  // Separates the two real signals' spectra, doubled.
  SHMFAST_INLINE void get(Frequencies out) const {
    for_each([&](int here, int there) SHMFAST_LAMBDA {
      const Complex p = positive.get(here), n = negative.get(here);
      out(there, {p.re + n.re, p.im - n.im});
      out(there + kTwin, {p.im + n.im, n.re - p.re});
    });
  }
  // Joins them again. A real signal has no imaginary part at zero or Nyquist, so that is dropped.
  SHMFAST_INLINE void put(Frequencies in) const {
    for_each([&](int here, int there) SHMFAST_LAMBDA {
      const Complex a = in.get(there), b = in.get(there + kTwin);
      if (positive.data == negative.data) return positive(here, {a.re, b.re});
      positive(here, a.plus_i(b));
      negative(here, {a.re + b.im, b.re - a.im});
    });
  }
};

// Activation(in · matrix). finish(offset) gives the finish for the parts at that offset in a row.
template <class Activation, class Finish>
__attribute__((noinline)) void complex_linear(int rows, const float* in, ComplexMatrix matrix,
                                              SpectralScratch& scratch, Finish finish) {
  const From z{in, kFrequency};
  copy<kWidth>(
      rows, [&](int row, int c) SHMFAST_LAMBDA { return z(row, c) + z(row, kWidth + c); },
      scratch.sums.into());
  const float* parts = scratch.parts.of(in, rows);
  multiply(rows, kWidth, kWidth, {scratch.sums.data, words(kWidth)}, packed(matrix.shared, kWidth),
           FromZero{}, Into{scratch.shared, kWidth});
#pragma GCC unroll 1
  for (int part = 0; part < 2; ++part) {
    multiply<Activation>(rows, kWidth, kWidth,
                         {parts + (1 - part) * words(kWidth), words(kFrequency)},
                         packed(part ? matrix.imag : matrix.real, kWidth),
                         From{scratch.shared, kWidth}, finish(part * kWidth));
  }
}

// z = skip * z + GELU(z · W1) · W2. Here the skip connection needs no pass of its own over a map.
SHMFAST_INLINE void mix_channels(const SpectralWeights& weights, const float* skip, int rows,
                                 float* z, SpectralScratch& scratch) {
  complex_linear<Gelu>(rows, z, weights.w1, scratch, [hidden = scratch.hidden](int part) {
    return Into{hidden + part, kFrequency};
  });
  complex_linear<Identity>(rows, scratch.hidden, weights.w2, scratch, [=](int part) {
    return [=](int row, int channel, Vec x) SHMFAST_LAMBDA {
      float* at = z + row * kFrequency + part + channel;
      store(at, fma(load(skip + channel), load(at), x));
    };
  });
}

// The time-transformed map. Its rows are padded so that one bin's rows fall in different cache
// sets.
struct Spectrum {
  float* data;
  int windows_in_row, bins_in_window, bins;
  int pitch;

  SHMFAST_INLINE TimeBin bin(const FourierTables& tables, int index) const {
    const int window = index / bins_in_window;
    const BinPlaces places = bin_places(index % bins_in_window);
    float* corner = data + window / windows_in_row * tables.sensors.count * pitch +
                    window % windows_in_row * tables.time.count * kWidth;
    return {{corner + places.positive * kWidth},
            {corner + places.negative * kWidth},
            tables.sensors.count,
            pitch};
  }
};

inline void gate_bins(const FourierTables& tables, const SpectralWeights& weights,
                      const float* skip, const Spectrum& spectrum, int first, int count,
                      ThreadState& thread) {
  auto& scratch = *reinterpret_cast<SpectralScratch*>(thread.scratch);
  const int rows = tables.sensors.count, total = count * rows;
  const auto frequencies = [&](int row) {
    return Frequencies{scratch.frequencies + row * kFrequency};
  };
  OpTimer timer(thread, Op::kSensorDft);
  for (int i = 0; i < count; ++i) spectrum.bin(tables, first + i).get(frequencies(i * rows));
  sensor_fft<false>(tables, frequencies(0), total, scratch.odd_stage);

  timer.switch_to(Op::kSpectralMlp);
  TimeBin upcoming{};
  for (int row = 0, next_bin = first + count, next_row = 0; row < total; row += kMixedTogether) {
    const int mixed = smaller(kMixedTogether, round_up(total - row, kRowStep));
    // The next bins are scattered over all the rows, where no hardware prefetcher looks.
    for (int i = 0; i < mixed && next_bin < spectrum.bins; ++i) {
      if (next_row == 0) upcoming = spectrum.bin(tables, next_bin);
      upcoming.prefetch_row(next_row);
      if (++next_row == rows) next_row = 0, ++next_bin;
    }
    mix_channels(weights, skip, mixed, frequencies(row).data, scratch);
  }

  timer.switch_to(Op::kSensorDft);
  sensor_fft<true>(tables, frequencies(0), total, scratch.odd_stage);
  for (int i = 0; i < count; ++i) spectrum.bin(tables, first + i).put(frequencies(i * rows));
}

// g += global_skip * f + FM(f), and then f += local_skip * g + FM(g). `wide` has room for the
// spectrum.
inline void add_spectral_gates(const Team& team, const FourierTables& tables,
                               const SpectralWeights& weights, Map f, Map g, float* wide) {
  const int samples = tables.time.count;
  const int windows_in_row = f.columns / samples, bins_in_window = samples / 2 + 1;
  const int bins = f.rows / tables.sensors.count * windows_in_row * bins_in_window;
  const Spectrum spectrum{wide, windows_in_row, bins_in_window, bins, (f.columns + 3) * kWidth};

  // Calls body(a map's samples, their bins, the next of both) for each row of each window.
  const auto along_time = [&](Map map, const auto& body) {
    for_each_span(team, map, {samples, larger(samples, 256)}, [&](Span span, ThreadState& thread) {
      const OpTimer timer(thread, Op::kTimeFft);
      for (int column = span.column; column < span.column + span.count; column += samples) {
        const int start = span.row * spectrum.pitch + column * kWidth;
        const int fetched = samples <= kLongestFetched ? samples : 0;
        NextWindow next{map.ahead(span.row, column + samples, fetched),
                        {wide, start + samples * kWidth}};
        body(Samples{map.at(span.row, column)}, Samples{wide + start}, next);
      }
    });
  };
  const auto gate = [&](const float* skip) {
    const int together = larger(1, kGathered / tables.sensors.count);
    team.for_each(divide_up(bins, together), [&](int task, ThreadState& thread) {
      const int first = task * together;
      gate_bins(tables, weights, skip, spectrum, first, smaller(together, bins - first), thread);
    });
  };

  along_time(
      f, [&](Samples x, Samples bins, NextWindow& next) { time_fft(tables.time, x, bins, next); });
  gate(weights.global_skip);
  along_time(g, [&](Samples x, Samples bins, NextWindow& next) {
    add_inverse_time_fft(tables.time, bins, x, next);
    time_fft(tables.time, x, bins, next);
  });
  gate(weights.local_skip);
  along_time(f, [&](Samples x, Samples bins, NextWindow& next) {
    add_inverse_time_fft(tables.time, bins, x, next);
  });
}

}  // namespace shmfast::SHMFAST_TARGET

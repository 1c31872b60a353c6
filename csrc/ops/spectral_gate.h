// FM: irfft2(GELU(rfft2(x) · W1) · W2).
//
// What lies between the FFTs along time is local to a time bin: the FFT along sensors, both complex
// matmuls and the inverse FFT all run on a few bins at a time, in cache.
#pragma once

#include "ops/grid.h"
#include "ops/sensor_fft.h"
#include "ops/spectral_mlp.h"
#include "ops/time_fft.h"
#include "runtime/team.h"

namespace shmfast::SHMFAST_TARGET {

// About this many frequencies are gathered at once, in whole time bins.
constexpr int kGathered = 5 * kMixedTogether;

// Two longer windows, each with its bins, would not fit in the 1 MB of L2 that comes with AVX-512.
// With Zen 3's 512 KB, fetching costs more than it saves.
constexpr int kLongestFetched = kLanes == 16 ? 1024 : 0;

struct SpectralScratch {
  float frequencies[kMaxSensors * kFrequency];
  OddStageScratch odd_stage;
};
static_assert(sizeof(SpectralScratch) <= kScratchFloats * sizeof(float));

// The windows along one axis of a map. Where they do not divide it, one more lies flush with its
// end, and gives only the places that no whole window covers.
struct Windowing {
  int length, window;
  int whole = length / window, count = divide_up(length, window);
  int overlap = count * window - length;  // the places that the flush window shares
};

// The time-transformed map, with its windows side by side: a flush one lies `overlap` further on.
struct Spectrum {
  float* data;
  int windows_in_row, bins_in_window, bins;
  int pitch;

  SHMFAST_INLINE TimeBin bin(const FourierTables& tables, int index) const {
    const int window = index / bins_in_window;
    const BinPlaces places = tables.bins[index % bins_in_window];
    float* corner = data + window / windows_in_row * tables.sensors.even.length * pitch +
                    window % windows_in_row * tables.time.length * kWidth;
    return {{corner + places.positive * kWidth}, {corner + places.negative * kWidth}, pitch};
  }
};

inline void gate_bins(const FourierTables& tables, const SpectralWeights& weights,
                      MixChannels mix_channels, const float* skip, const Spectrum& spectrum,
                      int first, int count, ThreadState& thread) {
  auto& scratch = *reinterpret_cast<SpectralScratch*>(thread.scratch);
  const int rows = tables.sensors.even.length, total = count * rows;
  const Frequencies frequencies{scratch.frequencies};
  const auto bin = [&](int i) { return spectrum.bin(tables, first + i); };
  OpTimer timer(thread, Op::kSensorDft);
  sensor_fft<false>(tables.sensors, count, bin, frequencies, scratch.odd_stage);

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
    mix_channels(weights, skip, mixed, frequencies.from(row).data);
  }

  timer.switch_to(Op::kSensorDft);
  sensor_fft<true>(tables.sensors, count, bin, frequencies, scratch.odd_stage);
}

// g += global_skip * f + FM(f), and then f += local_skip * g + FM(g). `wide` has room for the
// spectrum.
inline void add_spectral_gates(const Team& team, const FourierTables& tables,
                               const SpectralWeights& weights, MixChannels mix_channels, Map f,
                               Map g, float* wide) {
  const int samples = tables.time.length, bins_in_window = samples / 2 + 1;
  const Windowing down{f.rows, tables.sensors.even.length}, along{f.columns, samples};
  const int bins = down.count * along.count * bins_in_window;
  const Spectrum spectrum{wide, along.count, bins_in_window, bins,
                          (along.count * samples + kSpareBins) * kWidth};

  // Adds the spectrum's inverse to a map, or transforms the map into the spectrum, or both in turn.
  const auto along_time = [&](Map map, bool inverse, bool forward) {
    const Grid<1> windows{nullptr, map.rows, along.whole};
    for_each_span(
        team, windows, {1, larger(1, 256 / samples)}, [&](Span span, ThreadState& thread) {
          const OpTimer timer(thread, Op::kTimeFft);
          const bool in_whole = span.row < down.whole * down.window;
          const bool in_both = in_whole && down.overlap && span.row >= down.length - down.window;
          const int row = in_whole ? span.row : span.row + down.overlap;

          const auto transform = [&](int column, int count, int shared) {
            const int start = row * spectrum.pitch + (column + shared) * kWidth;
            const Samples x{map.at(span.row, column)}, bins{wide + start};
            const int fetched = count <= kLongestFetched ? count : 0;
            NextWindow next{map.ahead(span.row, column + count, fetched),
                            {wide, start + count * kWidth, fetched * kWidth}};
            if (inverse) add_inverse_time_fft(tables.time, bins, count, shared, x, next);
            if (!forward) return;
            time_fft(tables.time, x, count, bins, next);
            if (!in_both) return;
            std::memcpy(bins.data + down.overlap * spectrum.pitch, bins.data,
                        count * kWidth * sizeof(float));
          };
          transform(span.column * samples, span.count * samples, 0);
          // The flush window reads what the last whole one has added, so the same task takes it.
          if (along.overlap && span.column + span.count == along.whole) {
            transform(along.length - samples, samples, along.overlap);
          }
        });
  };
  const auto gate = [&](const float* skip) {
    const int together = larger(1, kGathered / tables.sensors.even.length);
    team.for_each(divide_up(bins, together), [&](int task, ThreadState& thread) {
      const int first = task * together;
      gate_bins(tables, weights, mix_channels, skip, spectrum, first,
                smaller(together, bins - first), thread);
    });
  };

  along_time(f, /*inverse=*/false, /*forward=*/true);
  gate(weights.global_skip);
  along_time(g, /*inverse=*/true, /*forward=*/true);
  gate(weights.local_skip);
  along_time(f, /*inverse=*/true, /*forward=*/false);
}

}  // namespace shmfast::SHMFAST_TARGET

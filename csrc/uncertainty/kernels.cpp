// Compiled once for each instruction set, which SHMFAST_TARGET names.
#include "uncertainty/kernels.h"

#include "simd/doubles.h"

namespace shmfast::SHMFAST_TARGET {
namespace {

typedef int64_t Flags __attribute__((vector_size(8 * kDoubleLanes)));

SHMFAST_INLINE Doubles only(Flags where, Doubles x) { return (Doubles)((Flags)x & where); }

// Lanes past the last channel read into the next row, and their sums are never used.
void sum_block(const double* rows, const uint8_t* states, int channels, const BlockSums& sums) {
  Flags own_byte{};
  for (int lane = 0; lane < kDoubleLanes; ++lane) own_byte[lane] = uint64_t{0xff} << 8 * lane;
  const Flags wanted_bit = own_byte & 0x0101010101010101;

  for (int c = 0; c < channels; c += kDoubleLanes) {
    const double* sample = rows + c - kRowsBefore * channels;
    Doubles last = load(sample), steps[kPredictorLags];
    SHMFAST_UNROLL
    for (int lag = 0; lag < kPredictorLags; ++lag) {
      const Doubles next = load(sample += channels);
      steps[lag] = next - last, last = next;
    }
    Doubles missed{}, distances{}, squares{};
    Flags predicted{}, measured{}, unwanted{};  // a true flag is -1
    SHMFAST_UNROLL
    for (int row = 0; row < kLoudnessRows; ++row) {
      const Doubles next = load(sample += channels), step = next - last;
      Doubles miss = step;
      SHMFAST_UNROLL
      for (int lag = 0; lag < kPredictorLags; ++lag) {
        miss -= load(sums.weights[lag] + c) * steps[(row + lag) % kPredictorLags];
      }
      steps[row % kPredictorLags] = step, last = next;

      int64_t bytes;
      std::memcpy(&bytes, states + row * channels + c, sizeof bytes);
      const Flags is_measured = ((own_byte & bytes) == 0) & (next == next);
      const Flags is_predicted = is_measured & (miss == miss);
      const Doubles distance = only(is_measured, next - load(sums.origins + c));
      miss = only(is_predicted, miss);
      missed += miss * miss, distances += distance, squares += distance * distance;
      predicted -= is_predicted, measured -= is_measured, unwanted -= (wanted_bit & bytes) == 0;
    }
    // A small whole number in the last bits of 2^52 becomes a double by subtraction.
    const Doubles large = Doubles{} + 0x1p52;
    const auto number = [&](Flags count)
                            SHMFAST_LAMBDA { return (Doubles)(count | (Flags)large) - large; };
    const auto add = [&](double* to, Doubles x) SHMFAST_LAMBDA { store(to + c, load(to + c) + x); };
    store(sums.missed + c, missed), store(sums.predicted + c, number(predicted));
    add(sums.wanted, number(kLoudnessRows - unwanted)), add(sums.measured, number(measured));
    add(sums.distances, distances), add(sums.squares, squares);
  }
}

}  // namespace

extern const UncertaintyKernels uncertainty_kernels{sum_block};

}  // namespace shmfast::SHMFAST_TARGET

// Compiled once for each instruction set, which SHMFAST_TARGET names.
#include "networks/target.h"

#include "networks/hat_forward.h"
#include "networks/tfgformer_forward.h"
#include "simd/bytes.h"

namespace shmfast::SHMFAST_TARGET {
namespace {

#ifdef SHMFAST_INT8
using Widest = ByteRuns<1, false>;
#else
using Widest = Words;
#endif

double multiply_add(int rounds) {
  using Chains = Pack<kAccumulators>;
  volatile float opaque = 0.5f;
  Vec half = splat(opaque);
  auto chains = Chains::of([&](int i) SHMFAST_LAMBDA { return splat(opaque + i); });
  for (int round = 0; round < rounds; ++round) {
    chains = Chains::of([&](int i) SHMFAST_LAMBDA {
#ifdef SHMFAST_SHORT_SUMS
      asm volatile("" : "+x"(half));  // or the product would be worked out only once
#endif
      return Widest::step(half, half, chains.v[i]);
    });
  }
  opaque = sum_lanes(chains);
  return 2.0 * Widest::kValues * kLanes * kAccumulators * rounds;
}

}  // namespace

extern const Target target{
    {kPanel, kLanes, kOutputLanes, kTokenTile, kInWord, kSpareAdders, kBytes},
    reconstruct,
    classify,
    multiply_add};

}  // namespace shmfast::SHMFAST_TARGET

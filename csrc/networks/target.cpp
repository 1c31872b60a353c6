// Compiled once for each instruction set, which SHMFAST_TARGET names.
#include "networks/target.h"

#include "networks/hat_forward.h"
#include "networks/tfgformer_forward.h"

namespace shmfast::SHMFAST_TARGET {
namespace {

double multiply_add(int rounds) {
  using Chains = Pack<kAccumulators>;
  volatile float opaque = 0.5f;
  const Chains half = Chains::all(opaque);
  auto chains = Chains::of([&](int i) SHMFAST_LAMBDA { return splat(opaque + i); });
  for (int round = 0; round < rounds; ++round) {
    chains = Chains::of(
        [&](int i) SHMFAST_LAMBDA { return Words::step(half.v[i], half.v[i], chains.v[i]); });
  }
  opaque = sum_lanes(chains);
  return 2.0 * kInWord * kLanes * kAccumulators * rounds;
}

}  // namespace

extern const Target target{{kPanel, kLanes, kOutputLanes, kTokenTile, kInWord, kSpareAdders},
                           reconstruct,
                           classify,
                           multiply_add};

}  // namespace shmfast::SHMFAST_TARGET

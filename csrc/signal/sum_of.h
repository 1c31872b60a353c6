// A quick sum, in code that is compiled once for all instruction sets.
#pragma once

#include <cstddef>

namespace shmfast {

// Of term(i) for each i below count, in several chains that the compiler can put in vectors.
template <class Term>
double sum_of(size_t count, const Term& term) {
  constexpr size_t kChains = 8;
  double sums[kChains] = {}, sum = 0;
  size_t i = 0;
  for (; i + kChains <= count; i += kChains) {
    for (size_t k = 0; k < kChains; ++k) sums[k] += term(i + k);
  }
  for (; i < count; ++i) sum += term(i);
  for (const double part : sums) sum += part;
  return sum;
}

}  // namespace shmfast

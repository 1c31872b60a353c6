#include "networks/fourier_tables.h"

#include <algorithm>
#include <cmath>

#include "networks/weight_store.h"

namespace shmfast {
namespace {

Roots roots(int count, WeightStore& store) {
  return {count, store.table(2 * count, [&](int i) {
            const double turn = -2 * M_PI * (i / 2) / count;
            return i % 2 ? std::sin(turn) : std::cos(turn);
          })};
}

// Each stage sorts frequencies by their lowest digit. That of radix 4 works as two of radix 2.
int16_t place_of(int frequency, int length) {
  if (length == 1) return 0;
  const int radix = length % 2 ? first_radix(length) : 2, part = length / radix;
  return frequency % radix * part + place_of(frequency / radix, part);
}

}  // namespace

bool is_smooth(int length) {
  while (length % first_radix(length) == 0) length /= first_radix(length);
  return length == 1;
}

FourierTables fourier_tables(int rows, int samples, WeightStore& store) {
  const int odd = rows >> __builtin_ctz(rows), half = odd / 2 + 1, padded = half + 4;
  const auto angle = [&](int i) { return 2 * M_PI * (i / half * (i % half) % odd) / odd; };
  FourierTables tables{roots(samples, store),
                       roots(rows, store),
                       {odd, store.table(padded * half, [&](int i) { return std::cos(angle(i)); }),
                        store.table(padded * half, [&](int i) { return std::sin(angle(i)); })},
                       {}};
  for (int k = 0; k <= samples / 2; ++k) {
    tables.bins[k] = {place_of(k, samples), place_of((samples - k) % samples, samples)};
  }
  std::sort(tables.bins, tables.bins + samples / 2 + 1,
            [](BinPlaces a, BinPlaces b) { return a.positive < b.positive; });
  return tables;
}

}  // namespace shmfast

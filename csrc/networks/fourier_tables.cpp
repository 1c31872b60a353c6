#include "networks/fourier_tables.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "networks/weight_store.h"

namespace shmfast {
namespace {

// Takes each radix out of the length as often as it goes, and leaves the rest.
std::vector<int> take_factors(int& length, std::initializer_list<int> radices) {
  std::vector<int> factors;
  for (const int radix : radices) {
    for (; length % radix == 0; length /= radix) factors.push_back(radix);
  }
  return factors;
}

// Each stage is a pass over the points, so there are few. The largest radices come last, where
// their points lie close together and do not crowd one cache set.
std::vector<int> time_radices(int length) {
  std::vector<int> radices = take_factors(length, {8, 4, 2});
  std::reverse(radices.begin(), radices.end());
  if (radices.size() > 1 && radices[0] == 2) radices[0] = radices[1] = 4;
  for (const int odd : take_factors(length, {3, 5})) radices.push_back(odd);
  return radices;
}

// The radices' product may leave a factor of the length, which is then that many transforms with
// their points interleaved.
FftPlan fft_plan(const std::vector<int>& radices, int length, WeightStore& store) {
  int interleaved = length;
  for (const int radix : radices) interleaved /= radix;
  FftPlan plan{length, 0, {}};
  for (const int radix : radices) {
    const float* twiddles = store.table(2 * length / radix * (radix - 1), [&](int i) {
      const int j = i / 2 / (radix - 1), n = i / 2 % (radix - 1) + 1;
      const double turn = -2 * M_PI * (j - j % interleaved) * n / length;
      return i % 2 ? std::sin(turn) : std::cos(turn);
    });
    plan.stages[plan.stage_count++] = {radix, length, twiddles};
    length /= radix;
  }
  return plan;
}

// Each stage that splits sorts the frequencies by their lowest digit.
int16_t place_of(int frequency, const FftPlan& plan) {
  int place = 0;
  for (int n = 0; n < plan.stage_count; ++n) {
    const FftStage stage = plan.stages[n];
    place += frequency % stage.radix * (stage.length / stage.radix);
    frequency /= stage.radix;
  }
  return place;
}

SensorPlan sensor_plan(int rows, WeightStore& store) {
  int odd = rows;
  std::vector<int> radices = take_factors(odd, {4, 2});
  std::reverse(radices.begin(), radices.end());  // the last, which needs no twiddles, does most
  const int even = rows / odd, half = odd / 2 + 1, padded = half + 4;
  const auto angle = [&](int i) { return 2 * M_PI * (i / half * (i % half) % odd) / odd; };
  SensorPlan plan{fft_plan(radices, rows, store),
                  {odd, store.table(padded * half, [&](int i) { return std::cos(angle(i)); }),
                   store.table(padded * half, [&](int i) { return std::sin(angle(i)); })},
                  {}};
  for (int o = 0; o < odd; ++o) {
    for (int e = 0; e < even; ++e) {
      plan.rows[place_of(e, plan.even) + o] = (o * even + e * odd) % rows;
    }
  }
  return plan;
}

}  // namespace

bool is_smooth(int length) {
  take_factors(length, {2, 3, 5});
  return length == 1;
}

FourierTables fourier_tables(int rows, int samples, WeightStore& store) {
  FourierTables tables{
      fft_plan(time_radices(samples), samples, store), sensor_plan(rows, store), {}};
  for (int k = 0; k <= samples / 2; ++k) {
    tables.bins[k] = {place_of(k, tables.time), place_of((samples - k) % samples, tables.time)};
  }
  std::sort(tables.bins, tables.bins + samples / 2 + 1,
            [](BinPlaces a, BinPlaces b) { return a.positive < b.positive; });
  return tables;
}

}  // namespace shmfast

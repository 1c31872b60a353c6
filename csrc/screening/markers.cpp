#include "screening/markers.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <iterator>

namespace shmfast {
namespace {

// clang-format off
constexpr float kMarkers[] = {
    999, 9999, 99999, 999999, 9999999, 99999999.f, 999999999.f,
    999.25f, 999.9f, 999.99f, 9999.9f, 9999.99f, 7999,
    32767, 32768, 65535, 65536, 2147483648.f, 4294967296.f,
    1e20f, 1e30f, 1e32f, 1e38f, 9.9e37f, 9.91e37f, 9.96921e36f, FLT_MAX};
// clang-format on

// Every sample of a channel in counts is looked up, so a table of hashes answers for nearly all.
struct Hashes {
  static uint32_t of(float size) {
    uint32_t bits;
    std::memcpy(&bits, &size, sizeof bits);
    return bits * 0x9e3779b1u >> 17;
  }
  Hashes() {
    for (const float marker : kMarkers) words[of(marker) / 64] |= uint64_t{1} << of(marker) % 64;
  }
  bool has(float size) const { return words[of(size) / 64] >> of(size) % 64 & 1; }

  uint64_t words[512] = {};
};
const Hashes hashes;

}  // namespace

bool is_marker(double value) {
  const float size = std::min(std::abs(value), double{FLT_MAX});
  return hashes.has(size) && std::count(std::begin(kMarkers), std::end(kMarkers), size);
}

uint64_t markers_among(const double* values, size_t stride, uint64_t places) {
  uint64_t found = 0;
  for (; places; places &= places - 1) {
    const int place = __builtin_ctzll(places);
    if (is_marker(values[place * stride])) found |= uint64_t{1} << place;
  }
  return found;
}

}  // namespace shmfast

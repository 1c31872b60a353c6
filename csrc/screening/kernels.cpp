// Compiled once for each instruction set, which SHMFAST_TARGET names.
#include "screening/kernels.h"

#include "simd/doubles.h"

namespace shmfast::SHMFAST_TARGET {
namespace {

template <int N>
struct WideLanes {
  typedef double Values __attribute__((vector_size(8 * N)));
  typedef uint64_t Words __attribute__((vector_size(8 * N)));
};

// N channels side by side, which go down the rows with their memory in registers.
template <int N>
struct Group {
  // A lone channel fills two lanes, since a vector of one would be compiled with branches.
  using Values = typename WideLanes<larger(N, 2)>::Values;
  using Words = typename WideLanes<larger(N, 2)>::Words;

  static SHMFAST_INLINE Values at(const double* from) {
    if constexpr (N == 1) return Values{*from, *from};
    Values x;
    memcpy(&x, from, 8 * N);
    return x;
  }
  template <class Vector>
  static SHMFAST_INLINE void put(void* to, Vector x) {
    memcpy(to, &x, 8 * N);
  }
  static SHMFAST_INLINE Values size(Values x) { return (Values)((Words)x & (~uint64_t{0} >> 1)); }
  static SHMFAST_INLINE Values most(Values a, Values b) { return a > b ? a : b; }

  static SHMFAST_INLINE bool any(Words x) {
    uint64_t all = 0;
    SHMFAST_UNROLL
    for (int i = 0; i < N; ++i) all |= x[i];
    return all;
  }

  // The zeros that may follow the needed streak, and the samples of at least that size.
  static SHMFAST_INLINE void odd_values(const double* rows, int count, int channels, Values needed,
                                        double least, Words& zeros, Words& large) {
    Values level = Values{} + __builtin_nan(""), streak = level;
    Words bit = Words{} + 1;
    for (int row = 0; row < count; ++row, rows += channels, bit += bit) {
      const Values x = at(rows);
      zeros |= (Words)((x == 0) & ~(streak < needed)) & bit;
      large |= (Words)(size(x) >= least) & bit;
      const auto is_level = size(x) > 0;
      const Values longer = (Values)((Words)(streak + 1) & ~(Words)(8 * size(x - level) > size(x)));
      streak = is_level ? longer : streak, level = is_level ? x : level;
    }
  }

  static SHMFAST_INLINE void dropouts(const double* rows, int count, int channels,
                                      const double* streaks, double least, double* memory,
                                      uint64_t* suspects, uint64_t* large) {
    Values last = at(memory), earlier = at(memory + channels);
    Words thirds{}, firsts{}, odd{}, bit = Words{} + 1;
    for (int row = 0; row < count; ++row, bit += bit) {
      const Values x = at(rows + row * channels);
      const auto measured = x == x;
      thirds |= (Words)((x == last) & (x == earlier)) & bit;
      firsts |= (Words)(measured & (earlier != earlier)) & bit;
      odd |= (Words)((x == 0) | (size(x) >= least));
      earlier = measured ? last : earlier, last = measured ? x : last;
    }
    put(memory, last), put(memory + channels, earlier);
    Words zeros{}, sizes{};
    if (any(odd)) odd_values(rows, count, channels, at(streaks), least, zeros, sizes);
    put(suspects, firsts | (zeros & ~thirds) | (thirds & ~(thirds << 1)));
    put(large, sizes & ~thirds);
  }

  static SHMFAST_INLINE void jumps(const double* rows, int count, int channels, double times,
                                   double* memory, uint64_t* suspects) {
    Values kept[kScanMemory];  // the last sample, and then the steps before it
    SHMFAST_UNROLL
    for (int i = 0; i < kScanMemory; ++i) kept[i] = at(memory + i * channels);
    Words marked{}, bit = Words{} + 1;
    for (int row = 0; row < count; ++row, rows += channels, bit += bit) {
      const Values x = at(rows), step = size(x - kept[0]);
      const auto measured = x == x;
      const Values older = most(most(kept[3], kept[4]), kept[5]);
      const Values limit = most(times * most(kept[1], kept[2]), older + older);
      marked |= (Words)(measured & ~(step <= limit)) & bit;
      SHMFAST_UNROLL
      for (int i = kScanMemory - 1; i > 1; --i) kept[i] = measured ? kept[i - 1] : kept[i];
      kept[1] = measured ? step : kept[1], kept[0] = measured ? x : kept[0];
    }
    SHMFAST_UNROLL
    for (int i = 0; i < kScanMemory; ++i) put(memory + i * channels, kept[i]);
    put(suspects, marked);
  }
};

// Calls body(group, first channel) with whole vectors, and then with narrower ones for the rest.
template <int N = kDoubleLanes, class Body>
SHMFAST_INLINE void in_groups(int first, int channels, const Body& body) {
  for (; first + N <= channels; first += N) body(Group<N>{}, first);
  if constexpr (N > 1) in_groups<N / 2>(first, channels, body);
}

void scan_for_dropouts(const double* rows, int count, int channels, const double* streaks,
                       double least, double* memory, uint64_t* suspects, uint64_t* large) {
  in_groups(0, channels, [&](auto group, int c) SHMFAST_LAMBDA {
    group.dropouts(rows + c, count, channels, streaks + c, least, memory + c, suspects + c,
                   large + c);
  });
}

void scan_for_jumps(const double* rows, int count, int channels, double times, double* memory,
                    uint64_t* suspects) {
  in_groups(0, channels, [&](auto group, int c) SHMFAST_LAMBDA {
    group.jumps(rows + c, count, channels, times, memory + c, suspects + c);
  });
}

}  // namespace

extern const ScreeningKernels screening_kernels{scan_for_dropouts, scan_for_jumps};

}  // namespace shmfast::SHMFAST_TARGET

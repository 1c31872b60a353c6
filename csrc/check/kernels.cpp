// Compiled once for each instruction set, which SHMFAST_TARGET names.
#include "check/kernels.h"

#include "check/column_kernels.h"

namespace shmfast::SHMFAST_TARGET {
namespace {

constexpr float kTiny = 1e-30f;

struct Complex {
  Vec re, im;
};

SHMFAST_INLINE Complex part_of(const Spectrum& x, int part) {
  return {part_of(x.re, part), part_of(x.im, part)};
}
SHMFAST_INLINE void set_part(Spectrum& to, int part, Complex x) {
  set_part(to.re, part, x.re), set_part(to.im, part, x.im);
}
SHMFAST_INLINE Complex operator*(Complex x, Vec factor) { return {x.re * factor, x.im * factor}; }
SHMFAST_INLINE Complex conjugate(Complex x) { return {x.re, -x.im}; }
SHMFAST_INLINE Vec real_product(Complex a, Complex b) { return a.re * b.re + a.im * b.im; }

// row[i] -= factor * other[i], for `count` entries.
SHMFAST_INLINE void subtract(Spectrum* row, const Complex (&factor)[kParts], const Spectrum* other,
                             int count) {
  for (int i = 0; i < count; ++i) {
    SHMFAST_UNROLL
    for (int part = 0; part < kParts; ++part) {
      const Complex x = part_of(row[i], part), a = factor[part], b = part_of(other[i], part);
      set_part(row[i], part, {x.re - a.re * b.re + a.im * b.im, x.im - a.re * b.im - a.im * b.re});
    }
  }
}

// The allowance for lost samples is rough, so a pivot may have any sign.
SHMFAST_INLINE Vec reciprocal(Vec pivot) {
  return 1 / (pivot * pivot > kTiny ? pivot : splat(1e-15f));
}

SHMFAST_INLINE int list_members(Channels set, int* list) {
  int count = 0;
  for (; set; set &= set - 1) list[count++] = __builtin_ctzll(set);
  return count;
}

void sweep(Spectrum* matrix, int n, Channels pivots) {
  Spectrum row[kWidestGroup];
  for (; pivots; pivots &= pivots - 1) {
    const int k = __builtin_ctzll(pivots);
    Vec over[kParts];
    for (int part = 0; part < kParts; ++part) {
      over[part] = reciprocal(part_of(matrix[k * n + k].re, part));
      for (int j = 0; j <= k; ++j) set_part(row[j], part, part_of(matrix[k * n + j], part));
      for (int j = k + 1; j < n; ++j) {
        set_part(row[j], part, conjugate(part_of(matrix[j * n + k], part)));
      }
    }
    for (int i = 0; i < n; ++i) {
      Complex factor[kParts];
      for (int part = 0; part < kParts; ++part) {
        factor[part] = conjugate(part_of(row[i], part)) * over[part];
      }
      if (i != k) subtract(matrix + i * n, factor, row, i + 1);
      for (int part = 0; part < kParts; ++part) {
        if (i > k) set_part(matrix[i * n + k], part, factor[part]);
        if (i < k) set_part(matrix[k * n + i], part, conjugate(factor[part]));
        if (i == k) set_part(matrix[k * n + k], part, {-over[part], Vec{}});
      }
    }
  }
  for (int i = 0; i < n; ++i) {
    for (int j = 0; j <= i; ++j) {
      for (int part = 0; part < kParts; ++part) {
        const Complex x = part_of(matrix[i * n + j], part);
        set_part(matrix[j * n + i], part, {-x.re, x.im});
        set_part(matrix[i * n + j], part, {-x.re, i == j ? Vec{} : -x.im});
      }
    }
  }
}

void multiply(const Spectrum* matrix, int n, Channels used, const Spectrum* spectra, int segments,
              Spectrum* products) {
  constexpr int kAtOnce = 4;
  int list[kWidestGroup];
  const int count = list_members(used, list);
  for (int first = 0; first < segments; first += kAtOnce) {
    const Spectrum* x = spectra + first * n;
    for (int i = 0; i < n; ++i) {
      const Spectrum* row = matrix + i * n;
      for (int part = 0; part < kParts; ++part) {
        Complex sums[kAtOnce] = {};
        for (int j = 0; j < count; ++j) {
          const Complex a = part_of(row[list[j]], part);
          SHMFAST_UNROLL
          for (int s = 0; s < kAtOnce; ++s) {
            const Complex b = part_of(x[s * n + list[j]], part);
            sums[s] = {sums[s].re + a.re * b.re - a.im * b.im,
                       sums[s].im + a.re * b.im + a.im * b.re};
          }
        }
        SHMFAST_UNROLL
        for (int s = 0; s < kAtOnce; ++s) {
          set_part(products[(first + s) * n + i], part, sums[s]);
        }
      }
    }
  }
}

// The inverse for fewer channels follows from that for all, by eliminating the absent ones in turn.
// This keeps the columns of those steps, since the next segment mostly lacks the same channels.
class Elimination {
 public:
  explicit Elimination(const Prediction& c)
      : inverse_(c.inverse), columns_(c.room), n_(c.channels) {}

  // Corrects `product`, and gives the diagonal of the smaller inverse.
  void apply(const int* absent, int count, Spectrum* product, Bins* diagonal) {
    int kept = 0;
    while (kept < smaller(count, count_) && absent[kept] == absent_[kept]) ++kept;
    for (int a = kept; a < count; ++a) add(a, absent[a]);
    count_ = count;

    for (int i = 0; i < n_; ++i) diagonal[i] = inverse_[i * n_ + i].re;
    for (int a = 0; a < count; ++a) {
      const Spectrum* column = columns_ + a * n_;
      Complex factor[kParts];
      for (int part = 0; part < kParts; ++part) {
        const Vec over = part_of(over_[a], part);
        factor[part] = part_of(product[absent[a]], part) * over;
        for (int i = 0; i < n_; ++i) {
          const Complex x = part_of(column[i], part);
          set_part(diagonal[i], part, part_of(diagonal[i], part) - real_product(x, x) * over);
        }
      }
      subtract(product, factor, column, n_);
    }
  }

 private:
  void add(int a, int channel) {
    Spectrum* column = columns_ + a * n_;
    for (int i = 0; i < n_; ++i) {
      for (int part = 0; part < kParts; ++part) {
        set_part(column[i], part, conjugate(part_of(inverse_[channel * n_ + i], part)));
      }
    }
    for (int b = 0; b < a; ++b) {
      const Spectrum* earlier = columns_ + b * n_;
      Complex factor[kParts];
      for (int part = 0; part < kParts; ++part) {
        factor[part] = conjugate(part_of(earlier[channel], part)) * part_of(over_[b], part);
      }
      subtract(column, factor, earlier, n_);
    }
    for (int part = 0; part < kParts; ++part) {
      set_part(over_[a], part, reciprocal(part_of(column[channel].re, part)));
    }
    absent_[a] = channel;
  }

  const Spectrum* inverse_;
  Spectrum* columns_;
  int n_, count_ = 0;
  int absent_[kWidestGroup];
  Bins over_[kWidestGroup];
};

// For one channel, over the segments that have it.
struct Sums {
  Bins power, crossed, residual, unexplained;
  int segments;
};

// A bin that is much louder than in the model, as when a machine has started, is held down.
void find_damping(const Prediction& c, const Sums* sums, Channels used, Bins& damping) {
  Bins levels[kWidestGroup], ranks, level, middle;
  int count = 0;
  for (; used; used &= used - 1, ++count) {
    const int i = __builtin_ctzll(used);
    for (int part = 0; part < kParts; ++part) {
      const Vec should = part_of(c.powers[i], part) * float(sums[i].segments);
      set_part(levels[count], part, part_of(sums[i].power, part) / should);
    }
  }
  for (float& rank : ranks.at) rank = (count - 1) / 2;
  ranked(levels, count, ranks, level);
  for (int bin = 0; bin < kBins; ++bin) {
    for (int part = 0; part < kParts; ++part) set_part(levels[bin], part, splat(level.at[bin]));
    ranks.at[bin] = kBins / 2;
  }
  ranked(levels, kBins, ranks, middle);
  for (int part = 0; part < kParts; ++part) {
    const Vec loudness = part_of(level, part) / (part_of(middle, part) + kTiny);
    set_part(damping, part, 1 / max(loudness, splat(1)));
  }
}

void tally(const Prediction& c, int i, const Sums& sums, const Bins& damping) {
  const float segments = sums.segments;
  Vec power{}, crossed{}, residual{}, should{}, may{};
  for (int part = 0; part < kParts; ++part) {
    // A bin counts as far as the others predict the channel there.
    const Vec whole = part_of(c.powers[i], part), left = part_of(sums.unexplained, part) / segments;
    const Vec predicted = max(1 - left / whole, Vec{});
    const Vec weight = predicted * predicted * inverse_sqrt(left);
    set_part(c.unexplained[i], part, left), set_part(c.weights[i], part, weight);
    const Vec damped = weight * part_of(damping, part);
    power += damped * part_of(sums.power, part), crossed += damped * part_of(sums.crossed, part);
    residual += damped * part_of(sums.residual, part);
    should += damped * whole, may += damped * left;
  }
  c.tallies[i] = {sum_lanes(power), sum_lanes(crossed), sum_lanes(residual),
                  sum_lanes(should) * segments, sum_lanes(may) * segments};
}

void compare(const Prediction& c) {
  const int n = c.channels;
  const Channels all = (Channels{1} << n) - 1;
  Channels used = 0;
  for (int s = 0; s < c.segments; ++s) used |= c.present[s];
  if (!used) return;
  int absent[kWidestGroup];  // first those that every segment lacks
  const int unused = list_members(all & ~used, absent);
  multiply(c.inverse, n, used, c.spectra, c.segments, c.residuals);

  Sums sums[kWidestGroup];
  std::memset(sums, 0, n * sizeof(Sums));
  Bins diagonal[kWidestGroup], least[kWidestGroup];
  for (int i = 0; i < n; ++i) {
    for (int part = 0; part < kParts; ++part) {
      set_part(least[i], part, 0.5f / (part_of(c.powers[i], part) + 1e-9f));
    }
  }
  Elimination elimination(c);
  for (int s = 0; s < c.segments; ++s) {
    if (!c.present[s]) continue;
    Spectrum* residuals = c.residuals + s * n;
    const int count = unused + list_members(used & ~c.present[s], absent + unused);
    elimination.apply(absent, count, residuals, diagonal);
    for (Channels rest = c.present[s]; rest; rest &= rest - 1) {
      const int i = __builtin_ctzll(rest);
      Sums& own = sums[i];
      ++own.segments;
      for (int part = 0; part < kParts; ++part) {
        const Vec left = 1 / max(part_of(diagonal[i], part), part_of(least[i], part));
        const Complex x = part_of(c.spectra[s * n + i], part);
        const Complex residual = part_of(residuals[i], part) * left;
        set_part(residuals[i], part, residual);
        const auto add = [&](Bins& sum, Vec more)
                             SHMFAST_LAMBDA { set_part(sum, part, part_of(sum, part) + more); };
        add(own.power, real_product(x, x)), add(own.crossed, real_product(x, residual));
        add(own.residual, real_product(residual, residual)), add(own.unexplained, left);
      }
    }
  }
  Bins damping;
  find_damping(c, sums, used, damping);
  for (; used; used &= used - 1)
    tally(c, __builtin_ctzll(used), sums[__builtin_ctzll(used)], damping);
}

}  // namespace

extern const CheckKernels check_kernels{
    {block_means, to_columns, ranges, transform, scale, ranked, dots, sweep, multiply, compare}};

}  // namespace shmfast::SHMFAST_TARGET

// Some rows of a signal, with all that is needed to fill them on any thread.
#pragma once

#include <optional>

#include "linear/baseline.h"
#include "linear/model.h"
#include "linear/pieces.h"

namespace shmfast {

struct Hop {
  struct Workspace {
    Workspace(const Factors& shared, int channels)
        : factors(shared), scaled(channels), filled(channels), other(channels) {}
    Factors factors;
    RowQueue scaled, filled, other;
  };

  explicit Hop(int channels) : rows(channels), vibration(channels) {}

  void fill(const LinearLevel& level, Blackouts blackouts, Workspace& work);

  size_t position, before, after;  // its first row in the signal, and its margins
  RowQueue rows;                   // as they came, and then filled
  RowQueue vibration;              // of those and their margins
  std::vector<double> scales;      // as Proportions has them
  std::vector<uint8_t> marks;
  std::optional<Knots> knots;
};

}  // namespace shmfast

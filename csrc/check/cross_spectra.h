// How a structure's channels move together at each frequency: what live ones are checked against.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

namespace shmfast {

namespace check {
struct Group;
}

// docs/model-file.md says what each number means. Any number of threads may share one.
struct CrossSpectra {
  // `matrices` has those of every group, one after another, as a model file stores them. Throws
  // std::invalid_argument if the sizes do not fit each other, or a number is out of its range.
  CrossSpectra(int step, std::vector<int> bins, std::vector<double> scales,
               const std::vector<float>& matrices);

  int channels() const { return scales.size(); }

  // The power of each dead channel that the live ones do not explain; NaN for a live one.
  std::vector<double> unexplained(const std::vector<bool>& dead) const;

  int step;                    // rows in each block mean
  std::vector<int> bins;       // of a segment's Fourier transform
  std::vector<double> scales;  // the size of each channel's vibration in them; 0 if it has none
  std::vector<std::shared_ptr<const check::Group>> groups;
};

// A wide array is checked in groups of neighbours: the first channel of each, and then the end.
std::vector<int> group_edges(int channels);

}  // namespace shmfast

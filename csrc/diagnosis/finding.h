// What a check says of one channel's stretch.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace shmfast::diagnosis {

// One channel's samples. NaN is lost.
using Samples = std::vector<double>;
// One for each sample.
using Flags = std::vector<uint8_t>;

// The classes of a HAT that was not given its own.
enum Fault { kNormal, kMissing, kMinor, kOutlier, kSquare, kTrend, kDrift, kFaults };
constexpr const char* kFaultLabels[kFaults] = {"normal", "missing", "minor", "outlier",
                                               "square", "trend",   "drift"};
constexpr char kUnknown[] = "unknown";

struct Finding {
  Finding() = default;
  Finding(std::string label, std::string reason, Flags marks = {})
      : label(std::move(label)), reason(std::move(reason)), marks(std::move(marks)) {}
  Finding(Fault fault, std::string reason, Flags marks = {})
      : Finding(kFaultLabels[fault], std::move(reason), std::move(marks)) {}

  explicit operator bool() const { return !label.empty(); }

  std::string label, reason;
  Flags marks;                        // the faulty samples, where those are not all of them
  std::vector<double> probabilities;  // of each class, where the finding is HAT's
};

// As printf does.
std::string formatted(const char* format, ...) __attribute__((format(printf, 1, 2)));
std::string duration(double seconds);
std::string percent(double share);

}  // namespace shmfast::diagnosis

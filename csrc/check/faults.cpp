#include "check/faults.h"

#include <algorithm>
#include <cmath>
#include <cstdio>

namespace shmfast {
namespace {

constexpr size_t kMostListed = 24;

std::string name_of(int channel, const std::vector<std::string>& names) {
  return names.empty() ? std::to_string(channel + 1) : names.at(channel);
}

std::string figure(double value) {
  char text[32];
  std::snprintf(text, sizeof text, "%.3g", value);
  return text;
}

}  // namespace

const char* Fault::name() const {
  static const char* const kNames[] = {"reversed", "gain", "clock", "swapped", "detached"};
  return kNames[label];
}

std::string described(const Fault& fault, const std::vector<std::string>& names, double rate) {
  if (fault.label == Fault::kSwapped) {
    return "it holds the signal of channel " + name_of(fault.source, names);
  }
  if (fault.label == Fault::kDetached) return "it no longer moves with the other channels";
  std::string gain = "it reads " + figure(fault.gain) + " times what the other channels imply";
  if (fault.label != Fault::kClock) return gain;
  char samples[48];
  std::snprintf(samples, sizeof samples, "%.1f samples", std::abs(fault.lag));
  const std::string lag =
      rate ? figure(std::abs(fault.lag) / rate) + " s (" + samples + ")" : samples;
  return "it is " + lag + (fault.lag > 0 ? " late" : " early") +
         (fault.gain > 0.8 && fault.gain < 1.25 ? "" : ", and " + gain);
}

std::string explained(const Mismatch& mismatch, const std::vector<std::string>& names) {
  const std::vector<int>& order = mismatch.order;
  if (order.empty()) {
    return "the model does not fit: most channels contradict what the others imply. It may be of "
           "another structure, or have its channels in another order";
  }
  std::string list;
  for (size_t source = 0; source < std::min(order.size(), kMostListed); ++source) {
    const int holder = std::find(order.begin(), order.end(), int(source)) - order.begin();
    list += (source ? ", " : "") + name_of(holder, names);
  }
  if (order.size() > kMostListed)
    list += " and " + std::to_string(order.size() - kMostListed) + " more";
  return "the model does not fit: the channels seem to be in another order. Taken as " + list +
         ", they fit";
}

}  // namespace shmfast

// A full look at how the channels of a short stretch agree, with and without supposed faults.
#pragma once

#include <map>

#include "check/faults.h"
#include "check/group.h"
#include "check/segments.h"

namespace shmfast::check {

class Stretch {
 public:
  // A channel against what others predict of it.
  struct Match {
    double gain;
    double lag, late_gain;  // its best lag, and its gain at that lag
  };

  // `count` rows from `first` on, of the group's columns. They are at least a segment.
  Stretch(const Columns& columns, int first, int count, const Group& group, PredictionRoom& room);

  int channels() const { return group_.channels; }
  Channels live() const { return live_; }
  Channels dead() const { return group_.varying & ~live_; }

  // With those faults undone, and without the channels that follow no other.
  const Agreement& agreement(const Faults& faults = {});

  // Whether a few segments hold most of what the predictions miss.
  bool misses_briefly();
  // The row near which the channels begin or cease to agree, or 0 if there is none.
  int change(Channels without);

  // These two are in matching.cpp.
  Match match(int channel, Channels witnesses);
  // For each channel, the one whose signal it holds, by exchanging live ones in `guess`. That has
  // at most one exchange itself.
  std::vector<int> likeliest_order(const std::vector<int>& guess);

 private:
  // The rows, with some channels moved in time.
  struct Version {
    Version(const Group& group, const Columns& rows);
    Segments segments;
    std::optional<Coverage> coverage;
  };

  Version& version(const std::vector<int>& lags);
  // The lower half of what the `used` channels should show, if each is in the column of its holder.
  std::vector<Spectrum> expected(const Coverage&, const std::vector<int>& holders,
                                 Channels used) const;
  // `own` holds the result, if it must be made.
  const Predictor& predictor(const Version&, const std::vector<int>& holders, Channels used,
                             std::optional<Predictor>& own);
  Agreement corrected(const Faults& faults);
  Match find_match(int channel, Channels witnesses);
  std::vector<double> misses(Channels without);

  const Group& group_;
  PredictionRoom& room_;
  Columns rows_;
  Channels live_ = 0;
  std::vector<int> in_order_;
  std::map<std::vector<int>, Version> versions_;
  Version* plain_;
  std::optional<Predictor> predictor_;  // of the live channels as they are
  std::map<Faults, Agreement> agreements_;
  std::map<Channels, std::vector<double>> misses_;
  std::map<std::pair<int, Channels>, Match> matches_;
  std::vector<Spectrum> products_;  // the measured cross-spectra, once they are needed
};

}  // namespace shmfast::check

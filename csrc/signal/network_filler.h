// Fills a signal of any length with a network that sees one window, in a single pass.
#pragma once

#include <optional>
#include <vector>

#include "signal/departures.h"
#include "signal/filler.h"
#include "signal/network_fallback.h"

namespace shmfast {

// Windows overlap by half and cross-fade, so each sample leans on the window it is central in.
// Where no window around a row measured anything, the last level is held.
//
// The network runs on the calling thread, and brings its own threads.
class NetworkFiller : public Filler {
 public:
  // `longest_gap` defaults to half a window. All that come from `fresh` share the one `network`.
  NetworkFiller(WindowScaler scaler, int window, WindowNetwork network,
                std::optional<double> longest_gap = {});

  std::unique_ptr<Filler> fresh() const override;
  void restart() override;
  void preview(const Signal& signal) override;
  void push(Rows block, Jobs&, RowQueue& final) override;
  void wait(Jobs&, RowQueue& final) override;
  void finish(Jobs&, RowQueue& final) override;
  void peek(Rows more, size_t count, RowQueue& filled) const override;

 private:
  struct Network {
    WindowNetwork run;
    std::vector<double> fade_in;
  };

  NetworkFiller(const WindowScaler& scaler, int window, std::shared_ptr<const Network> network,
                double longest_gap);
  NetworkFiller unstarted() const;

  size_t whole_windows() const;
  void send_whole_windows(RowQueue& final);
  void estimate(size_t first, int count);
  void send(size_t first, int count, const double* later, RowQueue& final);
  void hold_level(double* rows, size_t count);

  int window_, hop_;
  std::shared_ptr<const Network> network_;
  Departures departures_;

  RowQueue rows_;  // `sent_` that are already out, then the rest
  size_t sent_ = 0;
  std::vector<double> fading_;  // (channels, hop): the second half of the last window's estimate
  RowQueue recent_;             // the last window of rows that went out, but for a held level

  // One batch, as (windows, channels, window). A window that the network skips is all NaN.
  std::vector<double> estimates_;
  std::vector<float> scaled_, filled_;
};

}  // namespace shmfast

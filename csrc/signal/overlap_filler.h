// Fills a signal of any length with a network that sees one window, in a single pass.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "signal/departures.h"

namespace shmfast {

// Windows overlap by half and cross-fade, so each sample leans on the window it is central in.
//
// Signals are (samples, channels), and a sample that is not finite is lost. The result does not
// depend on how the signal is cut into blocks. A sample comes out at most one window after it went
// in, and stays NaN only if no window around it measured anything.
class OverlapFiller {
 public:
  // Fills the NaNs of scaled (batch, channels, window) samples.
  using Network = std::function<void(const float* x, int batch, float* y)>;

  // What becomes of more than half a window of rows in which every channel is lost.
  enum class Blackouts { kFill, kKeepLost };

  OverlapFiller(WindowScaler scaler, int window, Network network, Blackouts blackouts);

  int channels() const { return channels_; }
  int window() const { return window_; }

  // Before any block, sees up to a window from where a channel that is dead at the start is first
  // found. This changes nothing unless a channel departs from the model's statistics.
  void preview(const double* signal, int count);

  // The samples that have gone in and not yet come out, which `finish` would write.
  size_t waiting() const { return held() - sent_; }
  // The samples that a push of `count` more would write.
  size_t final_after(size_t count) const;

  // Each returns the number of samples written. `out` may be the start of the signal itself.
  // `finish` and any exception end the signal, and leave the filler ready for a new one.
  size_t push(const double* block, size_t count, double* out);
  size_t finish(double* out);

 private:
  size_t held() const { return rows_.size() / channels_; }
  void restart();
  size_t send_whole_windows(double* out);
  void estimate(size_t first, int count);
  void send(size_t first, int count, const double* later, double* out);
  void erase_blackouts(size_t first, size_t end, double* out);

  int channels_, window_, hop_;
  Departures departures_;
  Network network_;
  Blackouts blackouts_;
  std::vector<double> fade_in_;

  std::vector<double> rows_;  // (samples, channels): `sent_` that are already out, then the rest
  size_t sent_ = 0;
  size_t dark_rows_ = 0;        // the length of the blackout that the last row sent was in, so far
  std::vector<double> fading_;  // (channels, hop): the second half of the last window's estimate

  // One batch, as (windows, channels, window). A window that the network skips is all NaN.
  std::vector<double> estimates_;
  std::vector<float> scaled_, filled_;
};

}  // namespace shmfast

#include "repair/whole_signal.h"

#include <cmath>
#include <cstring>

#include "repair/filling.h"

namespace shmfast {

void fill_signal(Filler& filler, Signal& signal, uint8_t* filled, Jobs& jobs,
                 const FillOptions& options) {
  require_same_channels(filler, signal);
  const size_t width = signal.channels(), step = blocks_in(kBlockValues, width);
  const Filling::Sink sink = [&](size_t first, Rows rows, const uint8_t* marks) {
    if (std::memchr(marks, 1, rows.values())) signal.write(first, rows, marks);
    if (!filled) return;
    uint8_t* out = filled + first * width;
    if (signal.is_in_order()) return void(std::copy_n(marks, rows.values(), out));
    for (size_t i = 0; i < rows.values(); i += width) {
      for (size_t c = 0; c < width; ++c) out[i + signal.column(c)] = marks[i + c];
    }
  };
  Filling filling(filler, options.unknown);
  filling.preview(signal);
  RowQueue block(width);
  for (size_t first = 0; first < signal.rows(); first += step) {
    const size_t count = std::min(step, signal.rows() - first);
    block.clear();
    signal.read(first, count, block.extend(count));
    filling.push(block.rows(), jobs, sink);
    if (options.progress) options.progress(first + count);
  }
  filling.finish(jobs, sink);
}

std::vector<Dropout> repair_signal(Filler& filler, Signal& signal, bool keep_flat, uint8_t* filled,
                                   Jobs& jobs) {
  require_same_channels(filler, signal);
  const auto dropouts =
      keep_flat ? std::vector<Dropout>() : find_dropouts(signal, filler.usual, jobs);
  const auto put_back = [&] {
    for (const Dropout& one : dropouts) {
      for (size_t row = one.start; row < one.stop; ++row) {
        if (std::isnan(signal.at(row, one.channel))) signal.write(row, one.channel, one.value);
      }
    }
  };
  for (const Dropout& one : dropouts) {
    for (size_t row = one.start; row < one.stop; ++row) signal.write(row, one.channel, kLost);
  }
  try {
    fill_signal(filler, signal, filled, jobs);
  } catch (...) {
    put_back();
    throw;
  }
  put_back();
  return dropouts;
}

}  // namespace shmfast

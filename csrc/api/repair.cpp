#include "api/repair.h"

#include <cmath>
#include <numeric>

#include "repair/whole_signal.h"
#include "uncertainty/sigma.h"

namespace shmfast {
namespace {

constexpr size_t kKeptEpisodes = 256;
// A stream takes a long block in parts, so that its memory stays small.
constexpr size_t kPartValues = 1 << 17;

// It ends with a whole character.
template <size_t kSize>
void copy_text(const std::string& text, char (&to)[kSize]) {
  size_t size = std::min(text.size(), kSize - 1);
  while (size > 0 && (text[size] & 0xc0) == 0x80) --size;
  to[text.copy(to, size)] = '\0';
}

StreamOptions stream_options(const shmfast_options& options) {
  if (options.draw) throw std::invalid_argument("a stream gives no draws; call shmfast_repair");
  const bool is_bound = options.delay >= 0 && options.delay < 1e18;
  return {options.keep_flat != 0, is_bound ? size_t(options.delay) : SIZE_MAX};
}

// What the chain made of a whole signal.
Fills fills_of(const Chain& chain, const Signal& signal, const uint8_t* filled,
               const std::vector<Dropout>& dropouts) {
  const int channels = signal.channels();
  Fills fills(signal, filled);
  fills.jumps = chain.whole->found();
  std::stable_sort(fills.jumps.begin(), fills.jumps.end(),
                   [](const Jump& one, const Jump& other) { return one.channel < other.channel; });

  std::vector<ChannelSpan> unfilled, distrusted;
  for (const Dropout& one : dropouts) {
    for (size_t start = one.start, stop; start < one.stop; start = stop + 1) {
      for (stop = start; stop < one.stop && !filled[stop * channels + one.channel];) ++stop;
      if (stop > start) unfilled.push_back({one.channel, start, stop});
    }
  }
  for (const Episode& one : chain.episodes()) {
    distrusted.push_back({one.channel, size_t(one.start), size_t(one.stop)});
  }
  for (int c = 0; !distrusted.empty() && c < channels; ++c) {
    const std::vector<double>& sums = chain.check->own_sums();
    fills.own_errors.push_back(sums[channels + c] / std::max(sums[c], 1.0));
  }
  fills.dropouts = std::move(unfilled), fills.distrusted = std::move(distrusted);
  return fills;
}

void draw_and_find_sigma(const Description& known, const Chain& chain, Fills fills,
                         const shmfast_options& options, double* sigma, Jobs& jobs) {
  std::vector<int> columns(fills.channels());
  std::iota(columns.begin(), columns.end(), 0);
  TrialMethod method = stored_method(chain.own, {known.levels, columns}, fills.rows());
  method.wander = known.wander;
  if (options.draw) method.prepare_for_draw();
  const ErrorEstimate estimate = estimate_errors(fills, method, jobs);
  // Python keeps the odd seeds for a second method.
  if (options.draw) add_draw(fills, method.model, estimate, 2 * options.seed, jobs);
  Signal out(sigma, false, fills.rows(), fills.channels());
  if (sigma) find_sigma(fills, method.model, estimate, options.draw ? 2 : 1, out, jobs);
}

}  // namespace

Chain::Chain(const Model& model, size_t channels, const shmfast_options& options, Use use) {
  own = model.filler(options.max_gap < 0 ? std::optional<double>() : std::floor(options.max_gap));
  if (channels != size_t(own->channels)) {
    throw std::invalid_argument("the signal has " + std::to_string(channels) +
                                " channels, but the model has " + std::to_string(own->channels));
  }
  const Description& known = model.description();
  if (known.spectra) {
    check = std::make_shared<CheckedFiller>(own, known.spectra, known.channel_names, known.rate,
                                            !options.lenient,
                                            use == Use::kStream ? kKeptEpisodes : SIZE_MAX);
  }
  whole = std::make_shared<WithoutJumps>(check ? check : own, use == Use::kWholeSignal);
}

std::vector<Episode> Chain::episodes() const {
  return check ? check->episodes() : std::vector<Episode>();
}

size_t Chain::list_distrusted(shmfast_distrusted* distrusted, size_t capacity) const {
  const std::vector<Episode> episodes = this->episodes();
  for (size_t n = 0; n < std::min(capacity, episodes.size()); ++n) {
    const Episode& one = episodes[n];
    distrusted[n] = {
        size_t(one.channel), uint64_t(one.start), uint64_t(one.stop), one.fault.name(), {}};
    copy_text(check->reason(one.fault), distrusted[n].reason);
  }
  return episodes.size();
}

void repair_whole(const Model& model, const double* samples, size_t count, size_t channels,
                  const shmfast_options& options, double* repaired, shmfast_details& details) {
  const Chain chain(model, channels, options, Chain::Use::kWholeSignal);
  const bool needs_errors = details.sigma || options.draw;
  if (needs_errors && model.info().kind != SHMFAST_LINEAR) {
    throw std::invalid_argument("sigma and draws need a linear model, and this is a TFGFormer");
  }
  if (count == 0) return;
  const size_t size = count * channels;
  std::transform(samples, samples + size, repaired,
                 [](double sample) { return std::isfinite(sample) ? sample : kLost; });
  Signal signal(repaired, false, count, channels);
  std::vector<uint8_t> own_marks(needs_errors && !details.filled ? size : 0);
  uint8_t* filled = own_marks.empty() ? details.filled : own_marks.data();
  Jobs::run(model.runtime(), size, [&](Jobs& jobs) {
    const auto dropouts = repair_signal(*chain.whole, signal, options.keep_flat, filled, jobs);
    if (!needs_errors) return;
    draw_and_find_sigma(model.description(), chain, fills_of(chain, signal, filled, dropouts),
                        options, details.sigma, jobs);
  });
  details.distrusted_count = chain.list_distrusted(details.distrusted, details.distrusted_capacity);
}

BufferedStream::BufferedStream(const Model& model, size_t channels, const shmfast_options& options)
    : runtime_(model.runtime()),
      chain_(model, channels, options, Chain::Use::kStream),
      stream_(chain_.whole, stream_options(options)),
      ready_(channels),
      ready_filled_(channels),
      written_filled_(channels) {}

void BufferedStream::preview(const double* samples, size_t count) {
  if (ready_.count()) throw std::invalid_argument("a preview must come before the first block");
  stream_.preview(Rows{samples, count, stream_.channels()});
}

template <class Work>
size_t BufferedStream::written_by(size_t rows, const Work& work) try {
  written_filled_.clear();
  Jobs::run(runtime_, rows * stream_.channels(), work);
  return written_filled_.count();
} catch (...) {
  stream_.restart();
  ready_.clear(), ready_filled_.clear(), written_filled_.clear();
  throw;
}

void BufferedStream::hand_over(double* repaired, size_t capacity) {
  const size_t done = written_filled_.count(), count = std::min(ready_.count(), capacity - done);
  std::copy_n(ready_[0], count * stream_.channels(), repaired + done * stream_.channels());
  written_filled_.append(ready_filled_[0], count);
  ready_.drop(count), ready_filled_.drop(count);
}

size_t BufferedStream::push(const double* samples, size_t count, double* repaired,
                            size_t capacity) {
  const Rows block{samples, count, stream_.channels()};
  const size_t step = kPartValues / block.channels;
  return written_by(count, [&](Jobs& jobs) {
    hand_over(repaired, capacity);
    for (size_t first = 0; first < count; first += step) {
      stream_.push(block.part(first, std::min(step, count - first)), jobs, ready_, ready_filled_);
      hand_over(repaired, capacity);
    }
  });
}

size_t BufferedStream::finish(double* repaired) {
  return written_by(held(), [&](Jobs& jobs) {
    stream_.finish(jobs, ready_, ready_filled_);
    hand_over(repaired, ready_.count());
  });
}

}  // namespace shmfast

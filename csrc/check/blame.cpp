#include "check/blame.h"

#include <cmath>
#include <numeric>

namespace shmfast::check {
namespace {

// Undoing a fault must divide its channel's misfit by this.
constexpr double kRelief = 1.6;
constexpr double kLeastGain = 1.25;
// The misfit from which a channel that no correction helps is detached,
constexpr double kDetached = 0.8;
constexpr double kDisturbed = 0.5;  // and that up to which a healthy one may only be disturbed.
// What one more fault costs an account, in the logarithm of the power that is left unexplained.
constexpr double kPrice = 0.7;
constexpr int kMostFaults = 4, kWitnesses = 2;
// For each number of faults, so many of the best sets go on, each with its worst channels.
constexpr size_t kBeam = 3, kSuspects = 6;
constexpr int kMostGuesses = 16;
constexpr double kSlight = 1.2;  // an excess that is not worth a search

Faults detached(Channels channels) {
  Faults faults;
  for (int c : members(channels)) faults[c] = {Fault::kDetached, c, 0};
  return faults;
}

template <class Test>
Faults without(Faults faults, const Test& test) {
  for (auto it = faults.begin(); it != faults.end();) {
    it = test(it->first, it->second) ? faults.erase(it) : std::next(it);
  }
  return faults;
}

double surprise(const Agreement& agreement) {
  double sum = 0;
  for (int c : members(agreement.judged)) {
    sum += std::log(std::max(double(agreement.of[c].misfit) / agreement.of[c].usual, 1.0));
  }
  return sum;
}

double wrong_share(const Agreement& agreement) {
  // The sensors' own noise agrees with nothing either, but it is no louder than in the model.
  double wrong = 0;
  for (int c : members(agreement.judged)) {
    wrong += agreement.of[c].misfit > kDetached && agreement.of[c].level > 3;
  }
  return wrong / std::max(size_of(agreement.judged), 1);
}

// The used channels that disagree most.
std::vector<int> suspects(const Agreement& agreement) {
  std::vector<int> worst;
  for (Channels rest = agreement.used; rest && worst.size() < kSuspects;
       rest &= ~only(worst.back())) {
    const std::vector<int> list = members(rest);
    worst.push_back(*std::max_element(list.begin(), list.end(), [&](int a, int b) {
      return agreement.of[a].excess < agreement.of[b].excess;
    }));
  }
  return worst;
}

// Weighs the accounts that it comes upon, and keeps the cheapest.
class Search {
 public:
  struct Account {
    double cost;
    Faults faults;
    std::vector<int> order;  // if it only moves channels
  };

  explicit Search(Stretch& stretch) : stretch_(stretch) {}

  // The ways in which just those channels may be at fault.
  void try_channels(Channels channels) {
    const std::vector<int> list = members(channels);
    try_way(detached(channels));
    for (size_t i = 0; i < list.size(); ++i) {
      for (size_t j = i + 1; j < list.size(); ++j) {
        Faults way = detached(channels);
        way[list[i]] = {Fault::kSwapped, list[j]}, way[list[j]] = {Fault::kSwapped, list[i]};
        try_way(way);
      }
    }
  }

  void try_sets(int most) {
    std::vector<Channels> beam{0};
    for (int size = 1; size <= most; ++size) {
      std::vector<std::pair<double, Channels>> larger;
      for (Channels left_out : beam) {
        for (int c : suspects(rest(left_out))) {
          larger.emplace_back(surprise(rest(left_out | only(c))), left_out | only(c));
        }
      }
      std::sort(larger.begin(), larger.end());
      larger.erase(std::unique(larger.begin(), larger.end()), larger.end());
      for (size_t i = 0; i < std::min(larger.size(), 2 * kBeam); ++i) {
        if (is_restored(rest(larger[i].second))) try_channels(larger[i].second);
      }
      // Two faults can pass for one, so agreement ends the search only after one more round.
      if (larger.empty() || rest(beam[0]).worst < 2) return;
      beam.resize(std::min(larger.size(), kBeam));
      for (size_t i = 0; i < beam.size(); ++i) beam[i] = larger[i].second;
    }
  }

  // `with_dead` also tries a dead channel in each other's place, in a small array.
  void try_orders(bool with_dead) {
    std::vector<int> own(stretch_.channels());
    std::iota(own.begin(), own.end(), 0);
    try_order(own);
    if (!with_dead || size_of(stretch_.dead()) * stretch_.channels() > kMostGuesses) return;
    for (int dead : members(stretch_.dead())) {
      for (int live : members(stretch_.live())) {
        std::swap(own[dead], own[live]), try_order(own), std::swap(own[dead], own[live]);
      }
    }
  }

  // An account must restore agreement, and need each of its faults for that.
  void consider(const Faults& faults, const std::vector<int>& order) {
    const Agreement& after = stretch_.agreement(faults);
    // Channels agree for want of anything to judge, too, once enough of them are left out.
    int left_out = 0;
    for (const auto& [_, fault] : faults) left_out += !fault.gain;
    if ((left_out > 1 && size_of(after.judged) <= left_out) || !is_restored(after)) return;
    for (const auto& [channel, _] : faults) {
      if (!is_needed(faults, channel)) return;
    }
    double cost = kPrice * faults.size();
    for (int c : members(after.used)) cost += std::log(after.of[c].unexplained);
    has_single_fault |= faults.size() == 1;
    // Between accounts that differ only by rounding, the earlier stays.
    if (!best || cost < best->cost - 1e-4) best = {cost, faults, order};
  }

  const Agreement& rest(Channels left_out) { return stretch_.agreement(detached(left_out)); }

  std::optional<Account> best;
  bool has_single_fault = false;  // in any account

 private:
  void try_order(const std::vector<int>& guess) {
    const std::vector<int> order = stretch_.likeliest_order(guess);
    Faults faults;
    for (int c : members(stretch_.live())) {
      if (order[c] != c) faults[c] = {Fault::kSwapped, order[c]};
    }
    consider(faults, order);
  }

  void try_way(Faults way) {
    int halves = 0;  // of causes: a swap counts once
    for (auto& [channel, fault] : way) {
      halves += fault.gain ? 1 : 2;
      if (!fault.gain) fault = named(channel, way);
    }
    // With half of the channels at fault, each in its own way, any signal could be explained.
    if (halves < size_of(stretch_.live())) consider(way, {});
  }

  // The simplest fault that makes a channel agree with the rest.
  Fault named(int channel, Faults faults) {
    const Agreement& others = rest(channels_of(faults));
    const auto [gain, lag, late_gain] = stretch_.match(channel, others.used);
    std::vector<Fault> choices{{gain < 0 ? Fault::kReversed : Fault::kGain, channel, gain}};
    if (std::abs(lag) > 0.2) choices.push_back({Fault::kClock, channel, late_gain, lag});
    Channels free = stretch_.dead();
    for (const auto& [_, fault] : faults) free &= ~only(fault.source);
    for (size_t i = 0; free && i < kSuspects; ++i, free &= free - 1) {
      choices.push_back({Fault::kSwapped, __builtin_ctzll(free)});
    }

    Fault simplest = faults[channel];
    double least = HUGE_VAL;
    for (const Fault& fault : choices) {
      faults[channel] = fault;
      const Agreement& after = stretch_.agreement(faults);
      const Agreement::Channel& own = after.of[fault.source];
      const double misfit = own.misfit * (&fault == &choices[0] ? 1 : 1.2);
      if (has(after.judged, fault.source) && own.excess < std::max(others.worst, 1.0f) &&
          misfit < least) {
        simplest = fault, least = misfit;
      }
    }
    return simplest;
  }

  // Beside a gross fault, a healthy channel that is disturbed for a while may miss a little.
  bool is_restored(const Agreement& agreement) {
    const double allowed = std::clamp(stretch_.agreement().worst / 4.0, 1.0, kMild);
    return std::all_of(agreement.of.begin(), agreement.of.end(), [&](const auto& own) {
      return own.excess < (own.misfit < kDisturbed ? allowed : 1);
    });
  }

  bool is_needed(const Faults& faults, int channel) {
    const Fault& fault = faults.at(channel);
    const Agreement& after = stretch_.agreement(faults);
    if (fault.label == Fault::kSwapped) {
      const Agreement& before = stretch_.agreement(
          without(faults, [](int, const Fault& other) { return other.label == Fault::kSwapped; }));
      return !before.holds() && surprise(before) > kRelief * surprise(after);
    }
    if (fault.label == Fault::kGain && fault.gain > 1 / kLeastGain && fault.gain < kLeastGain) {
      return false;
    }
    const Agreement::Channel& before =
        stretch_.agreement(without(faults, [&](int c, const Fault&) { return c == channel; }))
            .of[channel];
    return before.excess > 1 &&
           before.misfit > (fault.gain ? kRelief * after.of[channel].misfit : kDetached);
  }

  Stretch& stretch_;
};

}  // namespace

Channels channels_of(const Faults& faults) {
  Channels channels = 0;
  for (const auto& [channel, _] : faults) channels |= only(channel);
  return channels;
}

bool confirms(Stretch& stretch, const Faults& faults) {
  for (const auto& [channel, fault] : faults) {
    // A swap with a dead channel ends when that one comes back.
    const bool is_taken = has(stretch.live(), fault.source) && !faults.count(fault.source);
    if (!has(stretch.live(), channel) || is_taken) return false;
  }
  Search search(stretch);
  search.consider(faults, {});
  return search.best.has_value();
}

Verdict blame(Stretch& stretch, Channels likely) {
  const int live = size_of(stretch.live());
  if (live < 2) return {};
  const Agreement& first = stretch.agreement();
  if (!first.judged) return {};
  if (first.holds()) return {Faults{}, {}};
  if ((first.worst < kSlight && !likely) || (first.worst < kMild && stretch.misses_briefly())) {
    return {};
  }

  const int most = std::min({kMostFaults, live / 2, live - kWitnesses});
  Search search(stretch);
  likely &= stretch.live();
  if (likely && size_of(likely) <= most) search.try_channels(likely);
  if (!search.best) {
    search.try_sets(most);
    search.try_orders(!search.has_single_fault && first.worst > 2);
  }
  if (search.best) {
    const auto& [_, faults, order] = *search.best;
    const bool is_most = 2 * int(faults.size()) > std::max(live, 4);
    return !order.empty() && is_most ? Verdict{{}, Mismatch{order}} : Verdict{faults, {}};
  }
  if (live <= 3 || wrong_share(first) <= 0.5) return {};
  for (int c : suspects(first)) {
    if (wrong_share(search.rest(only(c))) <= 1.0 / 3) return {};
  }
  return {{}, Mismatch{}};
}

}  // namespace shmfast::check

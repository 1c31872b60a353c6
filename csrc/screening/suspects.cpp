#include "screening/suspects.h"

#include "isa.h"

namespace shmfast {
namespace {

// A job begins with no memory, which makes suspects of its first samples. So it has many rows.
constexpr size_t kJobRows = 1024, kJobValues = 1 << 16, kRoundValues = 1 << 22;

size_t words_for(size_t rows) { return (rows + kScanRows - 1) / kScanRows; }

}  // namespace

Suspects::Suspects(int channels)
    : kernels_(&chosen_isa().repair->screening),
      channels_(channels),
      memory_(kScanMemory * channels, kLost) {}

void Suspects::advance(size_t rows) {
  first_ = std::exchange(end_, end_ + rows);
  words_.resize((words_for(rows) + 1) * channels_);
}

void Suspects::scan(Rows block, const Scan& scan) {
  advance(block.count);
  for (size_t row = 0; row < block.count; row += kScanRows) {
    const Rows part = block.part(row, std::min<size_t>(kScanRows, block.count - row));
    scan(*kernels_, part, memory_.data(), &words_[row / kScanRows * channels_]);
  }
}

bool Suspects::scan(const Signal& signal, Jobs& jobs, const Scan& scan) {
  const size_t job_rows = words_for(std::max(kJobRows, kJobValues / channels_)) * kScanRows;
  const size_t most_jobs = std::max<size_t>(kRoundValues / channels_ / job_rows, jobs.threads());
  advance(std::min(most_jobs * job_rows, signal.rows() - end_));
  jobs.for_each((end_ - first_ + job_rows - 1) / job_rows, [&](size_t job, int) {
    std::vector<double> rows(kScanRows * channels_), memory(memory_);
    std::vector<uint64_t> words(2 * channels_);
    const size_t stop = std::min((job + 1) * job_rows, end_ - first_);
    for (size_t row = job * job_rows; row < stop; row += kScanRows) {
      const size_t count = std::min<size_t>(kScanRows, stop - row);
      signal.read(first_ + row, count, rows.data());
      scan(*kernels_, {rows.data(), count, channels_}, memory.data(), words.data());
      std::copy_n(words.data(), channels_, &words_[row / kScanRows * channels_]);
    }
  });
  return end_ > first_;
}

}  // namespace shmfast

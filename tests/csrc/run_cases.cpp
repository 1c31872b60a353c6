// Runs cases that tests/csrc/test_native.py wrote, on every instruction set and with no Python, so
// that the engine can be built with sanitizers or for another CPU. Prints one line for each run.
#include <atomic>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <thread>

#include "engine.h"
#include "signal/hat_preparation.h"
#include "signal/overlap_filler.h"

namespace {

std::atomic<long> allocations{0};

using Arrays = std::map<std::string, std::vector<float>>;

// Records of "name count\n", each followed by that many floats.
Arrays read_case(const char* path) {
  Arrays arrays;
  std::ifstream file(path, std::ios::binary);
  std::string name;
  for (size_t count; file >> name >> count && file.get();) {
    arrays[name].resize(count);
    file.read(reinterpret_cast<char*>(arrays[name].data()), count * sizeof(float));
  }
  return arrays;
}

void report(const char* path, const char* isa, shmfast::Precision precision, const Arrays& arrays,
            const std::function<void(float*)>& run) {
  const std::vector<float>& expected = arrays.at("expected");
  std::vector<float> y(expected.size(), NAN), concurrent(expected.size(), NAN);
  const long before = allocations;
  run(y.data());
  const long allocated = allocations - before;
  if (std::getenv("RUN_CONCURRENTLY")) {
    std::thread other(run, concurrent.data());
    run(y.data());
    other.join();
    if (y != concurrent) std::abort();
  }
  double error = 0, size = 0;
  for (size_t i = 0; i < y.size(); ++i) {
    if (arrays.count("sizes") && !std::isnan(arrays.at("x")[i])) continue;
    error += std::pow(y[i] - expected[i], 2), size += std::pow(expected[i], 2);
  }
  std::printf("%s %s %s %g %ld\n", path, isa,
              precision == shmfast::Precision::kFloat32 ? "float32" : "bfloat16",
              std::sqrt(error / size), allocated);
}

// Their values are tested from Python; here the sanitizers watch their ragged ends.
void fill_and_prepare(const std::vector<float>& x) {
  std::vector<double> raw(x.begin(), x.end());
  std::fill_n(raw.begin() + 20, 40, NAN);
  const size_t rows = std::min<size_t>(raw.size() / 2, 1000);
  for (int window : {16, 100, 512}) {
    const auto network = [&](const float*, int batch, float* y) {
      std::fill_n(y, batch * 2 * window, 1);
    };
    shmfast::OverlapFiller filler({shmfast::ScalingRule::kWindow, {0, 0}, {1, 1e6}}, window,
                                  network, shmfast::OverlapFiller::Blackouts::kKeepLost);
    for (size_t end : {size_t{0}, size_t{1}, size_t{16}, size_t{17}, size_t{24}, rows}) {
      filler.preview(raw.data(), end);
      for (size_t first = 0, count; first < end; first += count) {
        count = std::min(first + 1, end - first);
        filler.push(&raw[2 * first], count,
                    std::vector<double>(2 * filler.final_after(count)).data());
      }
      filler.finish(std::vector<double>(2 * filler.waiting()).data());
    }
  }
  for (double rate : {10.0, 12.5, 20.0, 30.0, 33.3}) {
    std::vector<float> prepared(shmfast::prepared_length(raw.size(), rate));
    shmfast::prepare_for_hat(raw.data(), raw.size(), rate, prepared.data());
  }
}

void run_case(const char* path, const Arrays& arrays, shmfast::Precision precision) {
  constexpr int kThreads = 3;
  shmfast::FoldedWeights weights;
  for (const auto& [name, values] : arrays) weights[name] = {values.data(), values.size()};
  const std::vector<float>& x = arrays.at("x");
  if (arrays.count("sizes")) {
    const auto sizes =
        shmfast::tfgformer_sizes({arrays.at("sizes").begin(), arrays.at("sizes").end()});
    const shmfast::TFGFormerEngine engine(sizes, weights, kThreads, precision);
    report(path, engine.isa(), precision, arrays, [&](float* y) {
      engine.run({x.data(), nullptr, y}, x.size() / (sizes.sensors * sizes.samples));
    });
  } else {
    const shmfast::HatEngine engine(arrays.at("classifier.bias").size(), weights, kThreads,
                                    precision);
    const int batch = arrays.at("expected").size() / engine.classes();
    report(path, engine.isa(), precision, arrays,
           [&](float* y) { engine.run(x.data(), batch, x.size() / batch / shmfast::kSegment, y); });
  }
  fill_and_prepare(x);
}

}  // namespace

#ifndef SHMFAST_SANITIZED  // the sanitizers have their own
__attribute__((noinline)) void* operator new(size_t size) {
  ++allocations;
  return std::malloc(size);
}
__attribute__((noinline)) void operator delete(void* memory) noexcept { std::free(memory); }
__attribute__((noinline)) void operator delete(void* memory, size_t) noexcept { std::free(memory); }
#endif

int main(int count, char** paths) {
  for (int i = 1; i < count; ++i) {
    const Arrays arrays = read_case(paths[i]);
    for (const shmfast::Isa& isa : shmfast::supported_isas()) {
      setenv("SHMFAST_ISA", isa.name, 1);
      run_case(paths[i], arrays, shmfast::Precision::kFloat32);
      if (isa.bfloat16) run_case(paths[i], arrays, shmfast::Precision::kBfloat16);
    }
  }
}

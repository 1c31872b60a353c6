// Runs cases that tests/csrc/test_native.py wrote, on every instruction set and with no Python, so
// that the engine can be built with sanitizers or for another CPU. Prints one line for each run.
#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <numeric>
#include <thread>

#include "engine.h"
#include "linear/solver.h"
#include "signal/hat_preparation.h"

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
  std::printf("%s %s %s %g %ld\n", path, isa, shmfast::name_of(precision), std::sqrt(error / size),
              allocated);
}

// Its values are tested from Python; here the sanitizers watch its ragged ends.
void prepare(const std::vector<float>& x) {
  std::vector<double> raw(x.begin(), x.end());
  std::fill_n(raw.begin() + 20, 40, NAN);
  for (double rate : {10.0, 12.5, 20.0, 30.0, 33.3}) {
    std::vector<float> prepared(shmfast::prepared_length(raw.size(), rate));
    shmfast::prepare_for_hat(raw.data(), raw.size(), rate, prepared.data());
  }
}

constexpr int kThreads = 3;

// The result is the filled window, its variances, and Q times the filled window.
void run_linear(const char* path, const char* isa, const Arrays& arrays) {
  std::map<std::string, std::vector<double>> given;
  for (const auto& [name, values] : arrays) given[name].assign(values.begin(), values.end());
  const std::vector<double>& x = given.at("x");
  const int channels = given.at("shape")[0], order = given.at("shape")[1];
  const size_t size = x.size(), rows = size / channels;
  const shmfast::LinearSolver solver(
      {channels, order, given["stencil"].data(), given["head"].data(), given["tail"].data()});
  std::vector<uint8_t> lost;
  for (double sample : x) lost.push_back(std::isnan(sample));
  std::vector<int> every_row(rows);
  std::iota(every_row.begin(), every_row.end(), 0);

  report(path, isa, shmfast::Precision::kFloat32, arrays, [&](float* y) {
    shmfast::Factors recent;
    std::vector<double> result(3 * size);
    for (size_t end : {size_t(order), rows / 2, rows}) {  // each takes over the last one's memory
      const std::vector<double> noise(std::count(&lost[0], &lost[0] + end * channels, 1), 1);
      solver.fill(x.data(), end, noise.data(), noise.size(), recent, result.data());
    }
    solver.variances(lost.data(), rows, recent, &result[size]);
    solver.fill(x.data(), 1, nullptr, 0, recent, result.data());
    solver.fill(x.data(), rows, nullptr, 0, recent, result.data());
    solver.times(result.data(), rows, every_row, &result[2 * size]);
    std::copy(result.begin(), result.end(), y);
  });
}

void run_case(const char* path, const Arrays& arrays, shmfast::Precision precision) {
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
  prepare(x);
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
      if (arrays.count("stencil")) {
        run_linear(paths[i], isa.name, arrays);
        continue;
      }
      run_case(paths[i], arrays, shmfast::Precision::kFloat32);
      if (isa.int8) run_case(paths[i], arrays, shmfast::Precision::kInt8);
      if (isa.bfloat16) run_case(paths[i], arrays, shmfast::Precision::kBfloat16);
    }
  }
}

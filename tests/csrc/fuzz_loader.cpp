// libFuzzer's target for the loader of native exports.
//
// A checksum would stop every mutation at the door, and weights would make each input a megabyte.
// So an input is tried as it is, then with its header put right, and then, if it describes a
// network, with weights after it. The working folder holds those, as tfgformer.weights and
// hat.weights; tests/csrc/test_fuzzing.py writes them and the seeds.
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <iterator>

#include "api/crc32.h"
#include "api/model.h"

namespace {

void check(bool holds) {
  if (!holds) std::abort();
}

std::string contents(const char* path) {
  std::ifstream file(path, std::ios::binary);
  check(file.good());
  return {std::istreambuf_iterator<char>(file), {}};
}

std::string sealed(std::string file) {
  shmfast::NativeHeader header;
  std::memcpy(&header, file.data(), sizeof header);
  header.size = file.size() - sizeof header;
  header.checksum = shmfast::crc32(file.data() + sizeof header, header.size);
  std::memcpy(file.data(), &header, sizeof header);
  return file;
}

void name_faults(const shmfast_model* model, const shmfast_info& info) {
  std::vector<double> signal(1000), faults(SHMFAST_FAULT_COUNT), classes(info.classes);
  for (size_t i = 0; i < signal.size(); ++i) signal[i] = i % 5 ? std::sin(i) : NAN;
  for (size_t n = 0; n < info.classes; ++n) check(std::strlen(info.class_names[n]) < 1 << 26);
  shmfast_classify(model, signal.data(), signal.size(), 20, faults.data());
  shmfast_class_probabilities(model, signal.data(), signal.size(), 20, classes.data(),
                              info.classes);
}

// Whatever numbers and names the file gave, each call returns and measured samples stay.
void repair(const shmfast_model* model, const shmfast_info& info) {
  const bool is_linear = info.kind == SHMFAST_LINEAR;
  const size_t count = is_linear ? 1500 : info.window * 5 / 4, size = count * info.channels;
  for (const auto* strings : {info.channel_names, info.units}) {
    for (size_t c = 0; strings && c < info.channels; ++c) check(std::strlen(strings[c]) < 1 << 26);
  }
  // Scattered loss, a blackout, and a gap in the first channel, which is reversed after it.
  std::vector<double> signal(size), y(size), sigma(size);
  for (size_t i = 0; i < size; ++i) {
    const size_t row = i / info.channels;
    const bool is_first = i % info.channels == 0;
    const bool is_lost = i % 11 == 0 || row / 40 == 7 || (is_first && row / 100 == 5);
    signal[i] = is_lost ? NAN : std::sin(0.7 * row) * (is_first && row > 500 ? -1 : 1);
  }
  shmfast_options options = SHMFAST_DEFAULT_OPTIONS;
  options.lenient = 1, options.draw = is_linear;
  std::vector<uint8_t> filled(size);
  shmfast_distrusted distrusted;
  shmfast_details details{filled.data(), is_linear ? sigma.data() : nullptr, &distrusted, 1, 0};
  if (!shmfast_repair(model, signal.data(), count, info.channels, &options, y.data(), &details)) {
    for (size_t i = 0; i < size; ++i) {
      check(filled[i] ? std::isfinite(y[i]) : std::isnan(signal[i]) || y[i] == signal[i]);
    }
  }
  if (!is_linear) return;
  shmfast_stream* stream;
  size_t written;
  options.draw = 0, options.delay = 20;
  check(!shmfast_stream_open_with(model, info.channels, &options, &stream));
  for (size_t row = 0; row < count; row += 500) {
    shmfast_stream_push(stream, &signal[row * info.channels], 500, y.data(), count, &written);
  }
  shmfast_stream_finish(stream, y.data(), count, &written);
  shmfast_stream_free(stream);
}

void load(const std::string& file) {
  shmfast_model* model;
  const shmfast_status status = shmfast_load_memory(file.data(), file.size(), 1, &model);
  check((status == SHMFAST_OK) == (model != nullptr));
  check(status == SHMFAST_OK || status == SHMFAST_ERROR_FORMAT || status == SHMFAST_ERROR_VERSION ||
        status == SHMFAST_ERROR_SELF_TEST);
  if (const shmfast_info* info = shmfast_model_info(model)) {
    (info->kind == SHMFAST_HAT ? name_faults : repair)(model, *info);
  }
  shmfast_model_free(model);
}

std::optional<shmfast::Description> description_of(std::string_view rest) try {
  return shmfast::Description(shmfast::NativeFile(shmfast::reader_of(rest)));
} catch (const shmfast::Error&) {
  return {};
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const std::string tfgformer = contents("tfgformer.weights"), hat = contents("hat.weights");
  const std::string input(data, data + size);
  load(input);
  if (size < sizeof(shmfast::NativeHeader)) return 0;
  const auto description = description_of(sealed(input));
  // A larger window takes seconds under the sanitizers, and no other path through the loader.
  if (description && description->probe_inputs() <= 8192) {
    const bool is_linear = description->kind == SHMFAST_LINEAR;
    load(sealed(is_linear ? input : input + (description->sizes ? tfgformer : hat)));
  }
  return 0;
}

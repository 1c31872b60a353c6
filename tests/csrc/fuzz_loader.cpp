// libFuzzer's target for the loader of native exports.
//
// A checksum would stop every mutation at the door, and weights would make each input a megabyte.
// So an input is tried as it is, then with its header put right, and then, if it describes a
// network, with weights after it. The working folder holds those, as tfgformer.weights and
// hat.weights; tests/csrc/test_native.py writes them and the seeds.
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

// Whatever scaling and names the file gave, each call returns and measured samples stay.
void use(const shmfast_model* model) {
  const shmfast_info& info = *shmfast_model_info(model);
  const size_t count = info.window * 5 / 4;
  std::vector<double> signal(std::max<size_t>(count * info.channels, 1000)), y(signal.size());
  for (size_t i = 0; i < signal.size(); ++i) signal[i] = i % 5 ? std::sin(i) : NAN;
  if (info.kind == SHMFAST_HAT) {
    for (size_t n = 0; n < info.classes; ++n) check(std::strlen(info.class_names[n]) < 1 << 26);
    std::vector<double> faults(SHMFAST_FAULT_COUNT), classes(info.classes);
    shmfast_classify(model, signal.data(), signal.size(), 20, faults.data());
    shmfast_class_probabilities(model, signal.data(), signal.size(), 20, classes.data(),
                                info.classes);
    return;
  }
  for (const auto* strings : {info.channel_names, info.units}) {
    for (size_t c = 0; strings && c < info.channels; ++c) check(std::strlen(strings[c]) < 1 << 26);
  }
  if (shmfast_reconstruct(model, signal.data(), count, info.channels, y.data())) return;
  for (size_t i = 0; i < count * info.channels; ++i) check(i % 5 == 0 || y[i] == signal[i]);
}

void load(const std::string& file) {
  shmfast_model* model;
  const shmfast_status status = shmfast_load_memory(file.data(), file.size(), 1, &model);
  check((status == SHMFAST_OK) == (model != nullptr));
  check(status == SHMFAST_OK || status == SHMFAST_ERROR_FORMAT || status == SHMFAST_ERROR_VERSION ||
        status == SHMFAST_ERROR_SELF_TEST);
  if (model) use(model);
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
    load(sealed(input + (description->sizes ? tfgformer : hat)));
  }
  return 0;
}

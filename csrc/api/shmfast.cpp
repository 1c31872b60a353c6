// The C API: checks pointers, and turns exceptions into codes.
#include "api/shmfast.h"

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstdio>
#include <system_error>

#include "api/model.h"
#include "api/repair.h"
#include "diagnosis/finding.h"

struct shmfast_model : shmfast::Model {
  using Model::Model;
};

struct shmfast_stream : shmfast::BufferedStream {
  using BufferedStream::BufferedStream;
};

namespace shmfast {
namespace {

static_assert(SHMFAST_MAX_CLASSES == kMaxClasses);
static_assert(int(SHMFAST_FAULT_COUNT) == diagnosis::kFaults);

// Fixed, so that running out of memory can be reported too.
thread_local char error_message[1024];

shmfast_status fail(shmfast_status status, const char* subject, const char* message) {
  std::snprintf(error_message, sizeof error_message, "%.700s%s%s", subject ? subject : "",
                subject ? ": " : "", message);
  return status;
}

template <class Body>
shmfast_status guarded(const Body& body, const char* path = nullptr) {
  try {
    body();
    return SHMFAST_OK;
  } catch (const Error& error) {
    return fail(error.status, path, error.what());
  } catch (const ModelMismatch& error) {
    return fail(SHMFAST_ERROR_MISMATCH, nullptr, error.what());
  } catch (const std::invalid_argument& error) {
    return fail(SHMFAST_ERROR_ARGUMENT, nullptr, error.what());
  } catch (const std::bad_alloc&) {
    return fail(SHMFAST_ERROR_RESOURCES, nullptr, "there is not enough memory");
  } catch (const std::system_error& error) {
    return fail(SHMFAST_ERROR_RESOURCES, "cannot start a thread", error.what());
  } catch (const std::exception& error) {
    return fail(SHMFAST_ERROR_RESOURCES, nullptr, error.what());
  }
}

void require(bool given, const char* name) {
  if (!given) throw std::invalid_argument(std::string(name) + " is a null pointer");
}

void require_room(size_t needed, size_t capacity, const double* repaired) {
  require(repaired || needed == 0, "repaired");
  if (needed <= capacity) return;
  throw std::invalid_argument("repaired has room for " + std::to_string(capacity) +
                              " rows, and needs " + std::to_string(needed));
}

Error file_error() { return Error(SHMFAST_ERROR_FILE, std::generic_category().message(errno)); }

Precision precision_of(int precision) {
  if (precision == SHMFAST_FLOAT32) return Precision::kFloat32;
  if (precision == SHMFAST_BFLOAT16) return Precision::kBfloat16;
  if (precision == SHMFAST_INT8) return Precision::kInt8;
  throw std::invalid_argument("precision must be a shmfast_precision");
}

shmfast_model* load(const NativeFile::Source& read, int threads, Precision precision) {
  if (threads < 0 || threads > 1024) throw std::invalid_argument("threads must be 0 to 1024");
  chosen_isa(precision);  // its error is the caller's, and not the file's
  std::unique_ptr<shmfast_model> model;
  {
    // The file's memory is released before the self-test touches the engine's.
    const NativeFile file(read);
    // Only float32 is close enough to tell one network from another.
    if (precision != Precision::kFloat32) Model(file, threads, Precision::kFloat32).self_test();
    model = std::make_unique<shmfast_model>(file, threads, precision);
  }
  model->self_test();
  return model.release();
}

// A program that was built with a later header may pass more, and must then leave it at zero.
shmfast_options checked(const shmfast_options* options) {
  if (!options) return SHMFAST_DEFAULT_OPTIONS;
  if (options->size < sizeof *options || options->size > 4096) {
    throw std::invalid_argument("options must start from SHMFAST_DEFAULT_OPTIONS");
  }
  const char* bytes = reinterpret_cast<const char*>(options);
  if (std::any_of(bytes + sizeof *options, bytes + options->size, [](char byte) { return byte; })) {
    throw Error(SHMFAST_ERROR_VERSION, "these options need a later libshmfast");
  }
  if (std::isnan(options->max_gap) || std::isnan(options->delay)) {
    throw std::invalid_argument("max_gap and delay are numbers of rows, and not NaN");
  }
  return *options;
}

}  // namespace
}  // namespace shmfast

using namespace shmfast;

const char* shmfast_error_message() { return error_message; }

const char* shmfast_version() { return SHMFAST_VERSION; }

shmfast_status shmfast_load(const char* path, int threads, shmfast_model** model) {
  return shmfast_load_as(path, threads, SHMFAST_FLOAT32, model);
}

shmfast_status shmfast_load_memory(const void* bytes, size_t size, int threads,
                                   shmfast_model** model) {
  return shmfast_load_memory_as(bytes, size, threads, SHMFAST_FLOAT32, model);
}

shmfast_status shmfast_load_as(const char* path, int threads, shmfast_precision precision,
                               shmfast_model** model) {
  const auto body = [&] {
    require(model, "model");
    *model = nullptr;
    require(path, "path");
    const auto close = [](FILE* file) { std::fclose(file); };
    const std::unique_ptr<FILE, decltype(close)> file(std::fopen(path, "rbe"), close);
    if (!file) throw file_error();
    const auto read = [&](void* to, size_t size) {
      size = std::fread(to, 1, size, file.get());
      if (std::ferror(file.get())) throw file_error();
      return size;
    };
    *model = load(read, threads, precision_of(precision));
  };
  return guarded(body, path);
}

shmfast_status shmfast_load_memory_as(const void* bytes, size_t size, int threads,
                                      shmfast_precision precision, shmfast_model** model) {
  return guarded([&] {
    require(model, "model");
    *model = nullptr;
    require(bytes, "bytes");
    *model =
        load(reader_of({static_cast<const char*>(bytes), size}), threads, precision_of(precision));
  });
}

const shmfast_info* shmfast_model_info(const shmfast_model* model) {
  return model ? &model->info() : nullptr;
}

void shmfast_model_free(shmfast_model* model) { delete model; }

shmfast_status shmfast_reconstruct(const shmfast_model* model, const double* signal, size_t count,
                                   size_t channels, double* repaired) {
  return shmfast_repair(model, signal, count, channels, nullptr, repaired, nullptr);
}

shmfast_status shmfast_repair(const shmfast_model* model, const double* signal, size_t count,
                              size_t channels, const shmfast_options* options, double* repaired,
                              shmfast_details* details) {
  return guarded([&] {
    shmfast_details none{};
    shmfast_details& wanted = details ? *details : none;
    wanted.distrusted_count = 0;
    require(model, "model");
    require(signal || count == 0, "signal");
    require(repaired || count == 0, "repaired");
    require(wanted.distrusted || wanted.distrusted_capacity == 0, "distrusted");
    repair_whole(*model, signal, count, channels, checked(options), repaired, wanted);
  });
}

shmfast_status shmfast_stream_open(const shmfast_model* model, size_t channels,
                                   shmfast_stream** stream) {
  // A linear model's window covers all the delay that it has use for. A network's does not.
  shmfast_options options = SHMFAST_DEFAULT_OPTIONS;
  if (model && model->info().kind == SHMFAST_TFGFORMER) options.delay = model->info().window - 1;
  return shmfast_stream_open_with(model, channels, &options, stream);
}

shmfast_status shmfast_stream_open_with(const shmfast_model* model, size_t channels,
                                        const shmfast_options* options, shmfast_stream** stream) {
  return guarded([&] {
    require(stream, "stream");
    *stream = nullptr;
    require(model, "model");
    *stream = new shmfast_stream(*model, channels, checked(options));
  });
}

size_t shmfast_stream_delay(const shmfast_stream* stream) { return stream ? stream->delay() : 0; }

shmfast_status shmfast_stream_preview(shmfast_stream* stream, const double* signal, size_t count) {
  return guarded([&] {
    require(stream, "stream");
    require(signal || count == 0, "signal");
    if (count) stream->preview(signal, count);
  });
}

shmfast_status shmfast_stream_push(shmfast_stream* stream, const double* block, size_t count,
                                   double* repaired, size_t capacity, size_t* written) {
  return guarded([&] {
    require(written, "written");
    *written = 0;
    require(stream, "stream");
    require(block || count == 0, "block");
    require_room(stream->due_after(count), capacity, repaired);
    *written = stream->push(block, count, repaired, repaired ? capacity : 0);
  });
}

shmfast_status shmfast_stream_finish(shmfast_stream* stream, double* repaired, size_t capacity,
                                     size_t* written) {
  return guarded([&] {
    require(written, "written");
    *written = 0;
    require(stream, "stream");
    require_room(stream->held(), capacity, repaired);
    *written = stream->finish(repaired);
  });
}

const uint8_t* shmfast_stream_filled(const shmfast_stream* stream) {
  return stream ? stream->filled() : nullptr;
}

shmfast_status shmfast_stream_distrusted(const shmfast_stream* stream,
                                         shmfast_distrusted* distrusted, size_t capacity,
                                         size_t* count) {
  return guarded([&] {
    require(count, "count");
    *count = 0;
    require(stream, "stream");
    require(distrusted || capacity == 0, "distrusted");
    *count = stream->chain().list_distrusted(distrusted, capacity);
  });
}

shmfast_status shmfast_stream_fits(const shmfast_stream* stream) {
  return guarded([&] {
    require(stream, "stream");
    const CheckedFiller* check = stream->chain().check.get();
    if (check && check->mismatch()) throw ModelMismatch(check->reason(*check->mismatch()));
  });
}

void shmfast_stream_free(shmfast_stream* stream) { delete stream; }

shmfast_status shmfast_class_probabilities(const shmfast_model* model, const double* samples,
                                           size_t count, double rate, double* probabilities,
                                           size_t capacity) {
  return guarded([&] {
    require(model, "model");
    require(samples, "samples");
    require(probabilities, "probabilities");
    model->class_probabilities(samples, count, rate, probabilities, capacity);
  });
}

shmfast_status shmfast_classify(const shmfast_model* model, const double* samples, size_t count,
                                double rate, double probabilities[SHMFAST_FAULT_COUNT]) {
  return guarded([&] {
    require(model, "model");
    require(samples, "samples");
    require(probabilities, "probabilities");
    // Even if other classes fitted, the caller would read them as the seven faults.
    if (model->has_own_classes()) {
      throw std::invalid_argument(
          "this HAT has classes of its own; call shmfast_class_probabilities");
    }
    model->classify(samples, count, rate, probabilities);
  });
}

const char* shmfast_fault_name(int fault) {
  return fault >= 0 && fault < SHMFAST_FAULT_COUNT ? diagnosis::kFaultLabels[fault] : nullptr;
}

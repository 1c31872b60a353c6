// The C API: checks pointers, and turns exceptions into codes.
#include "api/shmfast.h"

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "api/model.h"

struct shmfast_model : shmfast::Model {
  using Model::Model;
};

struct shmfast_stream : shmfast::OverlapFiller {};

namespace shmfast {
namespace {

static_assert(SHMFAST_MAX_CLASSES == kMaxClasses);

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

shmfast_model* load(const NativeFile::Source& read, int threads) {
  if (threads < 0 || threads > 1024) throw std::invalid_argument("threads must be 0 to 1024");
  // The file's memory is released before the self-test touches the engine's.
  auto model = std::make_unique<shmfast_model>(NativeFile(read), threads);
  model->self_test();
  return model.release();
}

}  // namespace
}  // namespace shmfast

using namespace shmfast;

const char* shmfast_error_message() { return error_message; }

const char* shmfast_version() { return SHMFAST_VERSION; }

shmfast_status shmfast_load(const char* path, int threads, shmfast_model** model) {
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
    *model = load(read, threads);
  };
  return guarded(body, path);
}

shmfast_status shmfast_load_memory(const void* bytes, size_t size, int threads,
                                   shmfast_model** model) {
  return guarded([&] {
    require(model, "model");
    *model = nullptr;
    require(bytes, "bytes");
    *model = load(reader_of({static_cast<const char*>(bytes), size}), threads);
  });
}

const shmfast_info* shmfast_model_info(const shmfast_model* model) {
  return model ? &model->info() : nullptr;
}

void shmfast_model_free(shmfast_model* model) { delete model; }

shmfast_status shmfast_reconstruct(const shmfast_model* model, const double* signal, size_t count,
                                   size_t channels, double* repaired) {
  return guarded([&] {
    require(model, "model");
    require(signal || count == 0, "signal");
    require(repaired || count == 0, "repaired");
    model->reconstruct(signal, count, channels, repaired);
  });
}

shmfast_status shmfast_stream_open(const shmfast_model* model, size_t channels,
                                   shmfast_stream** stream) {
  return guarded([&] {
    require(stream, "stream");
    *stream = nullptr;
    require(model, "model");
    *stream = new shmfast_stream{model->filler(channels)};
  });
}

shmfast_status shmfast_stream_push(shmfast_stream* stream, const double* block, size_t count,
                                   double* repaired, size_t capacity, size_t* written) {
  return guarded([&] {
    require(written, "written");
    *written = 0;
    require(stream, "stream");
    require(block || count == 0, "block");
    require_room(stream->final_after(count), capacity, repaired);
    *written = stream->push(block, count, repaired);
  });
}

shmfast_status shmfast_stream_finish(shmfast_stream* stream, double* repaired, size_t capacity,
                                     size_t* written) {
  return guarded([&] {
    require(written, "written");
    *written = 0;
    require(stream, "stream");
    require_room(stream->waiting(), capacity, repaired);
    *written = stream->finish(repaired);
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
    model->classify(samples, count, rate, probabilities, capacity);
  });
}

shmfast_status shmfast_classify(const shmfast_model* model, const double* samples, size_t count,
                                double rate, double probabilities[SHMFAST_FAULT_COUNT]) {
  // Even if other classes fitted, the caller would read them as the seven faults.
  if (model && model->has_own_classes()) {
    return fail(SHMFAST_ERROR_ARGUMENT, nullptr,
                "this HAT has classes of its own; call shmfast_class_probabilities");
  }
  return shmfast_class_probabilities(model, samples, count, rate, probabilities,
                                     SHMFAST_FAULT_COUNT);
}

const char* shmfast_fault_name(int fault) {
  return fault >= 0 && fault < SHMFAST_FAULT_COUNT ? kFaultNames[fault] : nullptr;
}

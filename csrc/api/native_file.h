// The container that shmfast/export/native.py writes: a checked header, then named arrays.
// docs/native-export.md specifies it.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "api/error.h"
#include "networks/weight_store.h"

namespace shmfast {

struct NativeHeader {
  char magic[8];
  uint32_t version;
  uint32_t checksum;  // of the records
  uint64_t size;      // of the records, which follow
};

// Every failure throws Error.
class NativeFile {
 public:
  // Copies up to `size` more bytes to `to`, and returns how many there were.
  using Source = std::function<size_t(void* to, size_t size)>;

  explicit NativeFile(const Source& read);

  // An absent record is empty.
  template <class T>
  std::vector<T> values(const std::string& name) const {
    const std::string_view bytes = record(name);
    if (bytes.size() % sizeof(T)) throw damaged("'" + name + "' ends within a value");
    const T* first = reinterpret_cast<const T*>(bytes.data());
    return {first, first + bytes.size() / sizeof(T)};
  }
  template <class T>
  std::vector<T> values(const std::string& name, size_t count) const {
    return counted(name, values<T>(name), count);
  }
  std::vector<std::string> strings(const std::string& name, size_t fewest, size_t most) const;
  std::vector<std::string> strings(const std::string& name, size_t count) const {
    return strings(name, count, count);
  }

  uint32_t version() const { return version_; }
  bool has(const std::string& name) const { return records_.count(name); }

  // Views of this file's memory.
  FoldedWeights weights() const;

 private:
  template <class T>
  static std::vector<T> counted(const std::string& name, std::vector<T> values, size_t count) {
    if (values.size() == count) return values;
    throw damaged("'" + name + "' has " + std::to_string(values.size()) + " values, not " +
                  std::to_string(count));
  }
  std::string_view record(const std::string& name) const;
  void index(std::string_view rest);

  uint32_t version_;
  struct Free {
    void operator()(char* memory) const { std::free(memory); }
  };
  std::unique_ptr<char, Free> bytes_;
  std::map<std::string_view, std::string_view> records_;
};

NativeFile::Source reader_of(std::string_view bytes);

}  // namespace shmfast

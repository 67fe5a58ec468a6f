// Handle ownership, locking and error handling for HDF5's C interface.
#pragma once

#include <hdf5.h>

#include <mutex>
#include <stdexcept>
#include <string>
#include <utility>

namespace hebbly::h5 {

template <class Status>
Status checked(Status status) {
  if (status >= 0) return status;
  std::string reason;
  const auto innermost = [](unsigned depth, const H5E_error2_t* error, void* into) -> herr_t {
    if (depth == 0) *static_cast<std::string*>(into) = error->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, innermost, &reason);
  throw std::runtime_error("HDF5 failed: " + reason);
}

// HDF5 is not built thread-safe everywhere, so every function that calls it holds this lock. None
// may wait for another thread meanwhile.
[[nodiscard]] inline std::unique_lock<std::recursive_mutex> lock_library() {
  static std::recursive_mutex mutex;
  std::unique_lock lock(mutex);
  // Errors become exceptions, so HDF5 need not print them. This setting is per thread.
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  return lock;
}

class Id {
 public:
  Id() = default;
  explicit Id(hid_t id) : id_(checked(id)) {}
  Id(Id&& other) noexcept : id_(std::exchange(other.id_, H5I_INVALID_HID)) {}
  Id& operator=(Id&& other) noexcept {
    std::swap(id_, other.id_);
    return *this;
  }
  ~Id() {
    if (id_ < 0) return;
    const auto lock = lock_library();
    H5Idec_ref(id_);
  }

  operator hid_t() const { return id_; }

 private:
  hid_t id_ = H5I_INVALID_HID;
};

// Without locks, which many cluster file systems lack, a result can be read while it grows.
inline Id file_access() {
  Id access(H5Pcreate(H5P_FILE_ACCESS));
  checked(H5Pset_file_locking(access, false, true));
  return access;
}

inline Id string_type(size_t size) {
  Id type(H5Tcopy(H5T_C_S1));
  checked(H5Tset_size(type, size));
  checked(H5Tset_cset(type, H5T_CSET_UTF8));
  return type;
}

}  // namespace hebbly::h5

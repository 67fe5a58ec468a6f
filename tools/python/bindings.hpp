// Shared helpers of hebbly._core, which binds the C++ API directly. The Python package adds only
// Python-specific conveniences.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "hebbly/hebbly.hpp"

namespace hebbly::python {

namespace nb = nanobind;

using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

using Numbers = nb::ndarray<nb::numpy, double>;
using Named = std::pair<std::vector<std::string>, Numbers>;  // with the names of its axes
Named to_python(Array array);

// Calls work(progress) without the GIL. Ctrl-C, or an error in `show`, stops it and is then raised.
template <class Work>
auto interruptible(const nb::callable& show, const Work& work) {
  std::exception_ptr stopped_by;
  const std::function<bool(double)> progress = [&](double done) {
    const nb::gil_scoped_acquire locked;
    try {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      if (!stopped_by) show(done);
    } catch (const nb::python_error&) {
      stopped_by = std::current_exception();
    }
    return !stopped_by;
  };
  try {
    const nb::gil_scoped_release unlocked;
    auto result = work(progress);
    if (!stopped_by) return result;
  } catch (...) {
    if (!stopped_by) throw;
  }
  std::rethrow_exception(stopped_by);
}

// Returns a RunOptions::status that stores its text in the attribute `status` of `show`.
std::function<void(const std::string&)> forward_status(const nb::callable& show);

using InputArray = nb::ndarray<const double, nb::c_contig, nb::device::cpu>;
Array from_python(const InputArray& array);

void bind_compiled_runs(nb::module_& module);
void bind_searches(nb::module_& module);
void bind_runs(nb::module_& module);
void bind_recordings(nb::module_& module);
void bind_network_fit(nb::module_& module);

}  // namespace hebbly::python

#define HEBBLY_FIELD(Type, name) def_rw(#name, &Type::name)

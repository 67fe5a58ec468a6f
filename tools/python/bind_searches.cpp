#include "tools/python/bindings.hpp"

namespace hebbly::python {

void bind_searches(nb::module_& module) {
  nb::class_<SearchOptions>(module, "SearchOptions")
      .def(nb::init<>())
      .HEBBLY_FIELD(SearchOptions, record)
      .HEBBLY_FIELD(SearchOptions, maximizes)
      .HEBBLY_FIELD(SearchOptions, free)
      .HEBBLY_FIELD(SearchOptions, settings)
      .HEBBLY_FIELD(SearchOptions, preset)
      .HEBBLY_FIELD(SearchOptions, stop_when)
      .HEBBLY_FIELD(SearchOptions, population)
      .HEBBLY_FIELD(SearchOptions, generations)
      .HEBBLY_FIELD(SearchOptions, run)
      .def_rw("out", &SearchOptions::log);
  nb::class_<SearchResult>(module, "SearchResult")
      .def_ro("best", &SearchResult::best)
      .def_ro("value", &SearchResult::value)
      .def_ro("units", &SearchResult::units)
      .def_ro("simulation_seconds", &SearchResult::simulation_seconds)
      .def_ro("total_seconds", &SearchResult::total_seconds)
      .def_ro("warnings", &SearchResult::warnings)
      .def("candidates", [](const SearchResult& self) { return to_python(self.candidates); })
      .def("values", [](const SearchResult& self) { return to_python(self.values); });
  module.def("search", [](const Source& model, SearchOptions options, const nb::callable& show) {
    return interruptible(show, [&](const auto& progress) {
      options.run.progress = progress;
      options.run.status = forward_status(show);
      return search(model, options);
    });
  });
}

}  // namespace hebbly::python

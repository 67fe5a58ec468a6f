#include "tools/python/bindings.hpp"

namespace hebbly::python {

void bind_network_fit(nb::module_& module) {
  using Method = NetworkFitOptions::Method;
  using Connectivity = NetworkFitOptions::Connectivity;
  nb::enum_<Method>(module, "Method").value("gradient", Method::gradient).value("rls", Method::rls);
  nb::enum_<Connectivity>(module, "Connectivity")
      .value("auto", Connectivity::automatic)
      .value("low_rank", Connectivity::low_rank)
      .value("dense", Connectivity::dense);
  nb::class_<NetworkFitOptions>(module, "NetworkFitOptions")
      .def(nb::init<>())
      .HEBBLY_FIELD(NetworkFitOptions, method)
      .HEBBLY_FIELD(NetworkFitOptions, connectivity)
      .HEBBLY_FIELD(NetworkFitOptions, rank)
      .HEBBLY_FIELD(NetworkFitOptions, network)
      .HEBBLY_FIELD(NetworkFitOptions, settings)
      .HEBBLY_FIELD(NetworkFitOptions, mask)
      .HEBBLY_FIELD(NetworkFitOptions, cell_types)
      .HEBBLY_FIELD(NetworkFitOptions, regions)
      .HEBBLY_FIELD(NetworkFitOptions, cells)
      .HEBBLY_FIELD(NetworkFitOptions, label)
      .HEBBLY_FIELD(NetworkFitOptions, sensor)
      .HEBBLY_FIELD(NetworkFitOptions, context)
      .HEBBLY_FIELD(NetworkFitOptions, horizon)
      .HEBBLY_FIELD(NetworkFitOptions, run);
  module.def("fit_network",
             [](const Recording& recording, NetworkFitOptions options, const nb::callable& show) {
               return interruptible(show, [&](const auto& progress) {
                 options.run.progress = progress;
                 return fit_network(recording, options).warnings;
               });
             });
  nb::class_<FittedNetwork>(module, "FittedNetwork")
      .def(nb::init<Source>())
      .def(
          "forecast",
          [](const FittedNetwork& self, const InputArray& contexts, i64 horizon,
             const std::optional<InputArray>& inputs, RunOptions options,
             const nb::callable& show) {
            return to_python(interruptible(show, [&](const auto& progress) {
              options.progress = progress;
              return self.forecast(from_python(contexts), horizon,
                                   inputs ? from_python(*inputs) : Array{}, options);
            }));
          },
          nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg())
      .def("get_weights", [](const FittedNetwork& self) { return to_python(self.get_weights()); })
      .def("get_t_statistics",
           [](const FittedNetwork& self) { return to_python(self.get_t_statistics()); });
}

}  // namespace hebbly::python

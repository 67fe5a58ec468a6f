#include "tools/python/bindings.hpp"

namespace hebbly::python {

Named to_python(Array array) {
  auto* values = new std::vector<double>(std::move(array.values));
  const nb::capsule owner(
      values, [](void* pointer) noexcept { delete static_cast<std::vector<double>*>(pointer); });
  const std::vector<size_t> shape(array.shape.begin(), array.shape.end());
  return {array.axes, Numbers(values->data(), shape.size(), shape.data(), owner)};
}

Array from_python(const InputArray& array) {
  return {{},
          {array.shape_ptr(), array.shape_ptr() + array.ndim()},
          {array.data(), array.data() + array.size()}};
}

std::function<void(const std::string&)> forward_status(const nb::callable& show) {
  return [&show](const std::string& text) {
    const nb::gil_scoped_acquire locked;
    show.attr("status") = text;
  };
}

namespace {

void bind_models(nb::module_& module) {
  nb::class_<Setting>(module, "Setting").def(nb::init<std::string, std::string>());
  nb::class_<Sweep>(module, "Sweep")
      .def(nb::init<std::string, std::vector<std::string>>())
      .def(nb::init<std::string, std::vector<std::string>, bool>())
      .def_ro("name", &Sweep::name)
      .def_ro("values", &Sweep::values);
  nb::class_<Source>(module, "Source")
      .def(nb::init<std::string, std::string, std::filesystem::path>())
      .def("with_array",
           [](const Source& self, const std::string& name, const InputArray& array) {
             return self.with_array(name, from_python(array));
           })
      .def_prop_ro("text", &Source::get_text)
      .def_prop_ro("file", &Source::get_file);
  nb::class_<Model>(module, "Model")
      .def("unit_of", &Model::get_unit)
      .def("get_matrix_shape", &Model::get_matrix_shape)
      .def("with_input_files", &Model::with_input_files);
  module.def("read_conditions", &read_conditions);
  module.def("open_model", &open_model);
  module.def("like", &like);
  module.def(
      "load_model",
      [](const Source& source, const std::string& preset, const std::vector<Setting>& settings,
         const std::vector<Sweep>& sweeps) { return load_model(source, settings, sweeps, preset); },
      WithoutGil());
}

void bind_options(nb::module_& module) {
  nb::enum_<Precision>(module, "Precision")
      .value("f32", Precision::f32)
      .value("f64", Precision::f64)
      .value("tf32", Precision::tf32);
  nb::enum_<Schedule>(module, "Schedule")
      .value("auto", Schedule::automatic)
      .value("streaming", Schedule::streaming)
      .value("resident", Schedule::resident)
      .value("deferred", Schedule::deferred);
  nb::class_<RunOptions>(module, "RunOptions")
      .def(nb::init<>())
      .HEBBLY_FIELD(RunOptions, agents)
      .HEBBLY_FIELD(RunOptions, seed)
      .HEBBLY_FIELD(RunOptions, out)
      .HEBBLY_FIELD(RunOptions, force)
      .def_prop_rw("device", &RunOptions::get_device, &RunOptions::set_device)
      .HEBBLY_FIELD(RunOptions, precision)
      .HEBBLY_FIELD(RunOptions, schedule)
      .HEBBLY_FIELD(RunOptions, schedule_config)
      .HEBBLY_FIELD(RunOptions, threads)
      .HEBBLY_FIELD(RunOptions, resume)
      .HEBBLY_FIELD(RunOptions, load_state)
      .HEBBLY_FIELD(RunOptions, save_state)
      .HEBBLY_FIELD(RunOptions, until)
      .HEBBLY_FIELD(RunOptions, watch)
      .HEBBLY_FIELD(RunOptions, independent)
      .def_rw("memory", &RunOptions::memory_limit)
      .def_rw("checkpoint_every", &RunOptions::checkpoint_seconds)
      .def_rw("from_", &RunOptions::from);
  nb::class_<Report>(module, "Report")
      .def_prop_ro("status", &Report::status)
      .def_prop_ro("faults",
                   [](const Report& self) {
                     std::vector<std::string> messages(self.faults.size());
                     std::ranges::transform(self.faults, messages.begin(), &Report::Fault::message);
                     return messages;
                   })
      .def_ro("backups", &Report::backups)
      .def_prop_ro("warnings", [](const Report& self) {
        std::vector<std::string> messages = self.forecast.description.notes;
        messages.append_range(self.forecast.description.warnings);
        for (const auto& [origin, count] : self.capped_loops) {
          if (count > 0)
            messages.push_back(origin.path + ": the loop reached its repeat count " +
                               std::to_string(count) + (count == 1 ? " time" : " times"));
        }
        return messages;
      });
}

void bind_simulation(nb::module_& module) {
  nb::class_<Simulation>(module, "Simulation")
      .def(nb::init<Model, RunOptions>(), WithoutGil())
      .def_prop_ro("step", &Simulation::step)
      .def_prop_ro("is_over", &Simulation::is_over)
      .def("advance",
           [](Simulation& self, i64 steps, const nb::callable& show) {
             interruptible(show,
                           [&](const auto& progress) { return self.advance(steps, progress), 0; });
           })
      .def("shape", &Simulation::shape)
      .def("read",
           [](Simulation& self, const std::string& name) { return to_python(self.read(name)); })
      .def("read_samples",
           [](Simulation& self, const std::string& name) {
             return to_python(self.read_samples(name));
           })
      .def("read_synapses",
           [](Simulation& self, const std::string& name) {
             auto [sources, targets] = self.read_synapses(name);
             return std::pair{to_python(std::move(sources)), to_python(std::move(targets))};
           })
      .def("write",
           [](Simulation& self, const std::string& name,
              const nb::ndarray<const double, nb::c_contig, nb::device::cpu>& values) {
             self.write(name, {values.data(), values.size()});
           })
      .def("finish", &Simulation::finish);
}

}  // namespace

void bind_runs(nb::module_& module) {
  bind_models(module);
  bind_options(module);
  bind_simulation(module);
  module.def("version", &version);
  module.def("seed_of_state", &seed_of_state);
  module.def("run", [](const Model& model, RunOptions options, const nb::callable& show) {
    return interruptible(show, [&](const auto& progress) {
      options.progress = progress;
      options.status = forward_status(show);
      return run(model, options);
    });
  });
}

}  // namespace hebbly::python

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  // Objects that are alive at exit, as in a forked child, are not leaks to report to users.
  nanobind::set_leak_warnings(false);
  const nanobind::exception<hebbly::UserError> mistake(module, "UserError", PyExc_ValueError);
  mistake.attr("__doc__") =
      "Invalid input: a model, a data file or an option. The message names the remedy.";
  hebbly::python::bind_runs(module);
  hebbly::python::bind_recordings(module);
  hebbly::python::bind_compiled_runs(module);
  hebbly::python::bind_searches(module);
  hebbly::python::bind_network_fit(module);
}

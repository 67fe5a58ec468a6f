#include "tools/python/bindings.hpp"

namespace hebbly::python {
namespace {

void bind_reading(nb::module_& module) {
  using Span = std::pair<double, double>;
  nb::class_<Window>(module, "Window").def("__init__", [](Window* self, const Span& span) {
    if (!(span.first < span.second)) throw UserError("a window must end after it starts");
    new (self) Window{span.first, span.second};
  });
  using enum ReadOptions::UnitsIn;
  using enum ReadOptions::Dff;
  nb::enum_<ReadOptions::UnitsIn>(module, "UnitsIn")
      .value("usual", usual)
      .value("rows", rows)
      .value("columns", columns);
  nb::enum_<ReadOptions::Dff>(module, "Dff")
      .value("none", none)
      .value("running", running)
      .value("trial", trial);
  nb::enum_<Signal>(module, "Signal")
      .value("unknown", Signal::unknown)
      .value("fluorescence", Signal::fluorescence)
      .value("dff", Signal::dff)
      .value("demixed", Signal::demixed)
      .value("deconvolved", Signal::deconvolved)
      .value("spikes", Signal::spikes);
  nb::class_<ReadOptions>(module, "ReadOptions")
      .def(nb::init<>())
      .HEBBLY_FIELD(ReadOptions, series)
      .HEBBLY_FIELD(ReadOptions, rate)
      .HEBBLY_FIELD(ReadOptions, times)
      .HEBBLY_FIELD(ReadOptions, trim)
      .HEBBLY_FIELD(ReadOptions, units_in)
      .HEBBLY_FIELD(ReadOptions, all_cells)
      .HEBBLY_FIELD(ReadOptions, neuropil)
      .HEBBLY_FIELD(ReadOptions, trials)
      .HEBBLY_FIELD(ReadOptions, events)
      .HEBBLY_FIELD(ReadOptions, where)
      .HEBBLY_FIELD(ReadOptions, dff)
      .HEBBLY_FIELD(ReadOptions, dff_window)
      .HEBBLY_FIELD(ReadOptions, dff_baseline)
      .HEBBLY_FIELD(ReadOptions, segments)
      .HEBBLY_FIELD(ReadOptions, signal)
      .HEBBLY_FIELD(ReadOptions, align)
      .HEBBLY_FIELD(ReadOptions, keeps_spikes)
      .HEBBLY_FIELD(ReadOptions, agent);
  nb::class_<Recording>(module, "Recording")
      .def_ro("rate", &Recording::rate)
      .def_ro("format", &Recording::format)
      .def_ro("spike_times", &Recording::spike_times)
      .def_ro("spike_units", &Recording::spike_units)
      .def_prop_ro(
          "times",
          [](const Recording& self) { return to_python({{}, {self.frames()}, self.times}).second; },
          nb::rv_policy::automatic)
      .def_prop_ro(
          "rois",
          [](const Recording& self) {
            return nb::ndarray<nb::numpy, const i64>(self.rois.data(), {self.rois.size()},
                                                     nb::handle());
          },
          nb::rv_policy::copy)
      .def_ro("warnings", &Recording::warnings)
      .def_prop_ro("signal", [](const Recording& self) { return name_of(self.signal); })
      .def_prop_ro("is_divided_by_trial",
                   [](const Recording& self) { return self.trial_baseline.has_value(); })
      .def_prop_ro(
          "values",
          [](const Recording& self) {
            return nb::ndarray<nb::numpy, const float>(
                self.values.data(), {self.rois.size(), self.times.size()}, nb::handle());
          },
          nb::rv_policy::reference_internal)
      .def_prop_ro("starts", [](const Recording& self) { return self.trials.starts; })
      .def_prop_ro("stops", [](const Recording& self) { return self.trials.stops; })
      .def_prop_ro("labels", [](const Recording& self) {
        std::map<std::string, std::vector<std::string>> labels;
        for (const auto& [name, values] : self.trials.labels) labels[name] = values;
        return labels;
      });
  module.def("read_recording", &read_recording, WithoutGil());
  module.def("read_for_matching", &read_for_matching, WithoutGil());
}

void bind_analyses(nb::module_& module) {
  nb::enum_<Classifier>(module, "Classifier")
      .value("logistic", Classifier::logistic)
      .value("svm", Classifier::svm);
  nb::class_<Alignment>(module, "Alignment")
      .HEBBLY_FIELD(Alignment, label)
      .HEBBLY_FIELD(Alignment, window)
      .HEBBLY_FIELD(Alignment, baseline)
      .HEBBLY_FIELD(Alignment, bin);
  nb::class_<AnalysisOptions>(module, "AnalysisOptions")
      .def(nb::init<>())
      .HEBBLY_FIELD(AnalysisOptions, alignment)
      .HEBBLY_FIELD(AnalysisOptions, has_no_baseline)
      .HEBBLY_FIELD(AnalysisOptions, by)
      .HEBBLY_FIELD(AnalysisOptions, covariates)
      .HEBBLY_FIELD(AnalysisOptions, classifier)
      .HEBBLY_FIELD(AnalysisOptions, cost)
      .HEBBLY_FIELD(AnalysisOptions, folds)
      .HEBBLY_FIELD(AnalysisOptions, resamples)
      .HEBBLY_FIELD(AnalysisOptions, alpha)
      .HEBBLY_FIELD(AnalysisOptions, least_response)
      .HEBBLY_FIELD(AnalysisOptions, margin)
      .HEBBLY_FIELD(AnalysisOptions, pairs)
      .HEBBLY_FIELD(AnalysisOptions, factors)
      .HEBBLY_FIELD(AnalysisOptions, segment)
      .HEBBLY_FIELD(AnalysisOptions, seed);
  nb::class_<Analysis>(module, "Analysis")
      .def_ro("axis_labels", &Analysis::axis_labels)
      .def_ro("warnings", &Analysis::warnings)
      .def("values", [](const Analysis& self) {
        std::vector<std::pair<std::string, Named>> all;
        all.reserve(self.values.size());
        for (const auto& [name, array] : self.values) all.emplace_back(name, to_python(array));
        return all;
      });
  module.def("analyse_file", &analyse_file, WithoutGil());
  module.def(
      "compare",
      [](const std::filesystem::path& result, const Recording& data, const AnalysisOptions& options,
         const std::string& record, const std::string& label) {
        return to_json(compare(result, data, options, record, label));
      },
      WithoutGil());
}

void bind_fitting(nb::module_& module) {
  nb::class_<FreeParameter>(module, "FreeParameter")
      .def(nb::init<std::string, std::string, std::string>());
  nb::class_<FitOptions>(module, "FitOptions")
      .def(nb::init<>())
      .HEBBLY_FIELD(FitOptions, free)
      .HEBBLY_FIELD(FitOptions, settings)
      .HEBBLY_FIELD(FitOptions, record)
      .HEBBLY_FIELD(FitOptions, analysis)
      .HEBBLY_FIELD(FitOptions, run)
      .HEBBLY_FIELD(FitOptions, population)
      .HEBBLY_FIELD(FitOptions, generations);
  nb::class_<Fitted>(module, "Fitted")
      .HEBBLY_FIELD(Fitted, numbers)
      .HEBBLY_FIELD(Fitted, model)
      .HEBBLY_FIELD(Fitted, training_loss)
      .HEBBLY_FIELD(Fitted, held_out_loss)
      .HEBBLY_FIELD(Fitted, unfitted_loss)
      .HEBBLY_FIELD(Fitted, shuffled_loss)
      .HEBBLY_FIELD(Fitted, warnings);
  module.def("fit", [](const Source& model, const Recording& data, FitOptions options,
                       const nb::callable& show) {
    return interruptible(show, [&](const auto& progress) {
      options.run.progress = progress;
      return fit(model, data, options);
    });
  });
}

}  // namespace

void bind_recordings(nb::module_& module) {
  bind_reading(module);
  bind_analyses(module);
  bind_fitting(module);
}

}  // namespace hebbly::python

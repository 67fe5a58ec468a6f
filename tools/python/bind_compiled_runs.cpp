#include "tools/python/bindings.hpp"

namespace hebbly::python {
namespace {

// A NumPy copy of the dataset in its own element type, or a list if it holds text.
nb::object read_dataset(const RunOutput& output, const std::string& path) {
  const auto& datasets = output.result->datasets;
  const auto dataset = std::ranges::find(datasets, path, &MemoryResult::Dataset::path);
  if (dataset == datasets.end()) return nb::none();
  const std::vector<size_t> shape(dataset->shape.begin(), dataset->shape.end());
  return std::visit(
      [&]<class Values>(const Values& values) -> nb::object {
        using Value = Values::value_type;
        if constexpr (std::is_arithmetic_v<Value>) {
          // The copy is writable. An empty array still needs an address.
          Value none{};
          Value* first = values.empty() ? &none : const_cast<Value*>(values.data());
          return nb::ndarray<nb::numpy, Value>(first, shape.size(), shape.data(), nb::handle())
              .cast(nb::rv_policy::copy);
        } else {
          return nb::cast(values);
        }
      },
      dataset->values);
}

// Returns nothing unless `tensor` is a contiguous array of float32 or float64 on a GPU.
std::optional<DeviceArray> import_device_array(nb::handle tensor) {
  using Tensor = nb::ndarray<nb::ro, nb::c_contig, nb::device::cuda>;
  const auto owner = std::make_shared<Tensor>();
  if (!nb::try_cast(tensor, *owner, false)) return std::nullopt;
  const bool is_f64 = owner->dtype() == nb::dtype<double>();
  if (!is_f64 && owner->dtype() != nb::dtype<float>()) return std::nullopt;
  return DeviceArray{{owner, const_cast<void*>(owner->data())},
                     {owner->shape_ptr(), owner->shape_ptr() + owner->ndim()},
                     is_f64,
                     owner->device_id()};
}

nb::ndarray<nb::array_api> export_device_array(const DeviceArray& array) {
  const std::vector<size_t> shape(array.shape.begin(), array.shape.end());
  const nb::capsule owner(new DeviceArray(array),
                          [](void* copy) noexcept { delete static_cast<DeviceArray*>(copy); });
  return {array.values.get(),
          shape.size(),
          shape.data(),
          owner,
          nullptr,
          array.is_f64 ? nb::dtype<double>() : nb::dtype<float>(),
          nb::device::cuda::value,
          array.gpu_index};
}

}  // namespace

void bind_compiled_runs(nb::module_& module) {
  nb::class_<RunOutput>(module, "RunOutput")
      .def_ro("report", &RunOutput::report)
      .def_prop_ro("groups", [](const RunOutput& self) { return self.result->groups; })
      .def_prop_ro("attributes", [](const RunOutput& self) { return self.result->attributes; })
      .def_prop_ro("axes",
                   [](const RunOutput& self) {
                     std::map<std::string, std::vector<std::string>> axes;
                     for (const auto& dataset : self.result->datasets)
                       axes[dataset.path] = dataset.axes;
                     return axes;
                   })
      .def("read", &read_dataset)
      .def(
          "save",
          [](const RunOutput& self, const std::filesystem::path& path, bool force) {
            self.result->save(path, force);
          },
          WithoutGil());
  nb::class_<DeviceArray>(module, "DeviceArray")
      .def_static("import_tensor", &import_device_array)
      .def("export_tensor", &export_device_array);
  nb::class_<DeviceOutput>(module, "DeviceOutput")
      .def_ro("report", &DeviceOutput::report)
      .def_ro("records", &DeviceOutput::records);
  using Arrays = std::map<std::string, InputArray>;
  nb::class_<RunInputs>(module, "RunInputs")
      .def(
          "__init__",
          [](RunInputs* self, const Arrays& conditions, const Arrays& data,
             const std::map<std::string, DeviceArray>& device_data, i64 agents,
             std::optional<u64> seed) {
            new (self) RunInputs{.device_data = device_data, .seed = seed, .agents = agents};
            for (const auto& [name, values] : conditions)
              self->conditions.push_back({name, from_python(values).values});
            for (const auto& [name, values] : data) self->data[name] = from_python(values);
          },
          nb::arg("conditions"), nb::arg("data"), nb::arg("device_data"), nb::arg("agents"),
          nb::arg("seed").none());
  nb::class_<CompiledRun>(module, "CompiledRun")
      .def(nb::init<Source, RunOptions, std::vector<FreeParameter>, std::vector<Setting>,
                    std::string>(),
           WithoutGil())
      .def_prop_ro("plan_count", &CompiledRun::get_plan_count)
      .def_prop_ro("gpu_index", &CompiledRun::get_gpu_index)
      .def("evaluate", &CompiledRun::evaluate)
      .def("run",
           [](CompiledRun& self, RunInputs& inputs, const nb::callable& show) {
             return interruptible(show, [&](const auto& progress) {
               inputs.progress = progress;
               return self.run(inputs);
             });
           })
      .def("run_on_device", [](CompiledRun& self, const std::vector<std::string>& names,
                               RunInputs& inputs, const nb::callable& show) {
        return interruptible(show, [&](const auto& progress) {
          inputs.progress = progress;
          return self.run_on_device(names, inputs);
        });
      });
}

}  // namespace hebbly::python

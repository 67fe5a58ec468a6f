// The host's way to a wave's memory: all of it for a checkpoint, or one variable by its name.
#include <cmath>
#include <cstring>

#include "engine/parallel.hpp"
#include "engine/run/compiled_model.hpp"

namespace hebbly {
namespace {

constexpr i64 kBytesAtOnce = 32 << 20;

void for_each_piece(i64 agent_bytes, i64 agents,
                    const std::function<void(i64, i64, std::span<std::byte>)>& visit) {
  const i64 max_bytes = std::min(agent_bytes, divide_up(kBytesAtOnce, agents));
  Buffer<std::byte> buffer(max_bytes * agents);
  for (i64 offset = 0; offset < agent_bytes; offset += max_bytes) {
    const i64 bytes = std::min(max_bytes, agent_bytes - offset);
    visit(offset, bytes, std::span(buffer).first(bytes * agents));
  }
}

// Calls visit(stored value, row-major index) for each element of each agent, in tiles that stay in
// the cache. `stride` is the bytes from one agent to the next.
template <class Stored, class Visit>
void for_each_element(const Storage& storage, std::byte* first, i64 stride, i64 agents,
                      const Visit& visit) {
  constexpr i64 kSide = 64;
  const i64 rows = storage.rows;
  const i64 columns = storage.columns;
  const i64 bands = divide_up(rows, kSide);
  in_parallel(agents * bands, agents * storage.count() > 1 << 18 && columns > 1, [&](i64 band) {
    const i64 agent = band / bands;
    const i64 top = band % bands * kSide;
    auto* const stored = reinterpret_cast<Stored*>(first + agent * stride);
    for (i64 left = 0; left < columns; left += kSide) {
      for (i64 row = top; row < std::min(rows, top + kSide); ++row) {
        for (i64 column = left; column < std::min(columns, left + kSide); ++column)
          visit(stored[row * storage.row_stride + column * storage.column_stride],
                (agent * rows + row) * columns + column);
      }
    }
  });
}

}  // namespace

void CompiledModel::save(BlockFile& file) {
  for_each_piece(backend().layout().agent_bytes, wave_.agents,
                 [&](i64 offset, i64 bytes, std::span<std::byte> all) {
                   backend().read(offset, bytes, all.data());
                   file.write({reinterpret_cast<const char*>(all.data()), all.size()});
                 });
}

void CompiledModel::restore(BlockFile& file) {
  for_each_piece(backend().layout().agent_bytes, wave_.agents,
                 [&](i64 offset, i64 bytes, std::span<std::byte> all) {
                   file.read(all);
                   backend().write(offset, bytes, all.data());
                 });
}

std::optional<VariableId> CompiledModel::find(const std::string& name) const {
  const auto match = std::ranges::find_if(plan().variables, [&](const Variable& candidate) {
    return candidate.name == name && !name.empty() && !candidate.is_batch &&
           !candidate.is_stored_once() && candidate.role != Variable::Role::output &&
           candidate.role != Variable::Role::counter;
  });
  return match == plan().variables.end()
             ? std::nullopt
             : std::optional(VariableId(match - plan().variables.begin()));
}

bool CompiledModel::is_synapse_list(VariableId variable) const {
  const Shape& shape = plan().variables[variable].shape;
  return shape.is_sparse() && SynapseMapping(plan(), shape.graph).is_list();
}

std::vector<i64> CompiledModel::get_shape(VariableId variable) {
  const Shape& shape = plan().variables[variable].shape;
  if (shape.is_scalar()) return {};
  if (shape.is_sparse())
    return SynapseMapping(plan(), shape.graph)
        .get_shape(is_synapse_list(variable) ? count_listed_synapses(shape.graph) : 0);
  return shape.is_units() ? std::vector{shape.rows} : std::vector{shape.rows, shape.columns};
}

void CompiledModel::flush_updates(VariableId variable) {
  if (has_flushed_updates_ || plan().flush_updates == kNoId ||
      !(plan().is_per_synapse(variable) || plan().scales.contains(variable)))
    return;
  const Command command{plan().flush_updates.index(), 0, 1};
  backend().run({&command, 1});
  has_flushed_updates_ = true;
}

void CompiledModel::reach(i64 offset, i64 bytes, bool is_written,
                          const std::function<void(std::byte*, i64)>& visit) {
  if (std::byte* wave = backend().host_memory()) return visit(wave + offset, stride());
  std::vector<std::byte> copy = large_zeros<std::byte>(bytes * wave_.agents);
  if (!is_written) backend().read(offset, bytes, copy.data());
  visit(copy.data(), bytes);
  if (is_written) backend().write(offset, bytes, copy.data());
}

void CompiledModel::clear_samples(i64 bytes) {
  reach(backend().layout().agent_bytes, bytes, true, [&](std::byte* first, i64 stride) {
    for (i64 agent = 0; agent < wave_.agents; ++agent)
      std::memset(first + agent * stride, 0, bytes);
  });
}

template <class Values>
Values CompiledModel::read_stored(VariableId variable) {
  flush_updates(variable);
  const Storage& storage = backend().layout().storage[variable];
  Values values(storage.count() * wave_.agents);
  const auto as = [&]<class T>(T /*stored*/) {
    reach(backend().layout().offsets[variable], storage.extent() * sizeof(T), false,
          [&](std::byte* first, i64 stride) {
            for_each_element<T>(storage, first, stride, wave_.agents,
                                [&](T stored, i64 index) { values[index] = stored; });
          });
  };
  plan().variables[variable].is_f64 ? as(double{}) : as(float{});
  return values;
}

template <class Value>
void CompiledModel::write_stored(VariableId variable, std::span<const Value> values) {
  written_variables.insert(variable);
  flush_updates(variable);
  const Storage& storage = backend().layout().storage[variable];
  const i64 absent = plan().variables[variable].shape.excludes_diagonal ? storage.rows : 0;
  const auto as = [&]<class T>(T /*stored*/) {
    reach(backend().layout().offsets[variable], storage.extent() * sizeof(T), true,
          [&](std::byte* first, i64 stride) {
            for_each_element<T>(storage, first, stride, wave_.agents,
                                [&](T& stored, i64 index) { stored = T(values[index]); });
            for (i64 k = 0; k < absent * wave_.agents; ++k)
              reinterpret_cast<T*>(
                  first +
                  k / absent * stride)[k % absent * (storage.row_stride + storage.column_stride)] =
                  0;
          });
  };
  plan().variables[variable].is_f64 ? as(double{}) : as(float{});
  const auto set_scalar = [&](VariableId scalar, double value) {
    const Command command{kSetScalar, int(backend().layout().offsets[scalar]), value};
    backend().run({&command, 1});
  };
  if (plan().symmetry_flags.contains(variable)) set_scalar(plan().symmetry_flags.at(variable), 0);
  if (!plan().extremes.contains(variable)) return;
  set_scalar(plan().extremes.at(variable).low, -HUGE_VAL);
  set_scalar(plan().extremes.at(variable).high, HUGE_VAL);
}

template <class Visit>
void CompiledModel::for_each_stored_index(VariableId variable, const Visit& visit) {
  const Shape& shape = plan().variables[variable].shape;
  const i64 capacity = plan().sparse_projections[shape.graph].capacity;
  const SynapseMapping mapping(plan(), shape.graph);
  const i64 width = std::ranges::fold_left(get_shape(variable), 1LL, std::multiplies());
  for_each_synapse(shape.graph, [&](i64 agent, i64 position, i64 source, i64 target) {
    visit(agent * width + mapping.get_index(position, source, target), agent * capacity + position);
  });
}

template <class Values>
Values CompiledModel::read(VariableId variable) {
  auto stored = read_stored<Values>(variable);
  const Shape& shape = plan().variables[variable].shape;
  if (!shape.is_sparse()) return stored;
  const bool is_list = is_synapse_list(variable);
  Values values(wave_.agents * (is_list ? count_listed_synapses(shape.graph) : shape.size()),
                is_list ? NAN : 0);
  for_each_stored_index(variable,
                        [&](i64 index, i64 stored_index) { values[index] = stored[stored_index]; });
  return values;
}

template <class Value>
void CompiledModel::write(VariableId variable, std::span<const Value> values) {
  if (!plan().variables[variable].shape.is_sparse()) return write_stored(variable, values);
  std::vector<Value> stored(wave_.agents * backend().layout().storage[variable].count());
  for_each_stored_index(variable,
                        [&](i64 index, i64 stored_index) { stored[stored_index] = values[index]; });
  write_stored<Value>(variable, stored);
}

template void CompiledModel::write_stored(VariableId, std::span<const float>);
template void CompiledModel::write_stored(VariableId, std::span<const double>);
template std::vector<double> CompiledModel::read(VariableId);
template Buffer<float> CompiledModel::read(VariableId);
template Buffer<double> CompiledModel::read(VariableId);
template void CompiledModel::write(VariableId, std::span<const float>);
template void CompiledModel::write(VariableId, std::span<const double>);

}  // namespace hebbly

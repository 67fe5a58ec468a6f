#include "engine/backend/cpu/fusion.hpp"

#include <algorithm>
#include <climits>
#include <map>
#include <set>

#include "engine/backend/cpu/assembler.hpp"
#include "kernels/common/agent.hpp"

namespace hebbly::cpu {
namespace {

bool is_step(const Slot& slot) {
  return slot.memory_space == Slot::MemorySpace::agent && slot.offset == kStepOffset;
}

// A loop reports its faults at its end, with the step as it is then.
bool fuses(const TileCall& call) {
  return call.op && (!call.out.exists() || Assembler::knows(*call.op)) && !is_step(call.out);
}

// Checks and draws read the step without naming it.
bool touches(const TileCall& call, const Slot& written) {
  const auto is_written = [&](const Slot& slot) {
    return slot.memory_space == written.memory_space && slot.offset == written.offset &&
           slot.value == written.value;
  };
  return written.exists() && (is_written(call.out) || std::ranges::any_of(call.in, is_written) ||
                              (is_step(written) && !(call.op && call.out.exists())));
}

// Calls that fuse have odd stages, and the others even ones.
std::vector<int> stages_of(std::span<const TileCall> calls, bool keeps_order) {
  const auto are_tied = [&](size_t a, size_t b) {
    return touches(calls[a], calls[b].out) || touches(calls[b], calls[a].out) ||
           (keeps_order && !calls[a].op && !calls[b].op);
  };
  std::vector<int> stages(calls.size());
  for (size_t k = 0; k < calls.size(); ++k) {
    for (size_t earlier = 0; earlier < k; ++earlier) {
      if (stages[earlier] > stages[k] && are_tied(earlier, k)) stages[k] = stages[earlier];
    }
    stages[k] += int(stages[k] % 2 != int(fuses(calls[k])));
  }
  // A value that is made no sooner than it is needed can stay in a register.
  for (size_t k = calls.size(); k-- > 0;) {
    int latest = INT_MAX;
    for (size_t later = k + 1; later < calls.size() && fuses(calls[k]); ++later) {
      if (stages[later] < latest && are_tied(k, later)) latest = stages[later];
    }
    if (calls[k].out.value >= 0 && latest < INT_MAX) stages[k] = latest - 1 + latest % 2;
  }
  return stages;
}

}  // namespace

std::vector<Run> group_into_runs(const std::vector<TileCall>& calls, bool keeps_order) {
  std::vector<Run> runs;
  for (size_t first = 0; first < calls.size(); first += Assembler::kMaxCalls) {
    const auto window =
        std::span(calls).subspan(first, std::min(Assembler::kMaxCalls, calls.size() - first));
    const std::vector<int> stages = stages_of(window, keeps_order);
    std::map<int, Run> by_stage;
    for (size_t k = 0; k < window.size(); ++k) by_stage[stages[k]].push_back(window[k]);
    for (const auto& [stage, all] : by_stage) {
      for (std::span rest = all; !rest.empty(); rest = rest.subspan(runs.back().size())) {
        const auto taken = rest.first(stage % 2 == 0 ? 1 : Assembler::fitting(rest));
        runs.emplace_back(taken.begin(), taken.end());
      }
    }
  }
  return runs;
}

void assign_scratch_tiles(std::vector<Run>& runs, const std::function<i64(size_t)>& tile_at) {
  std::map<int, size_t> last_reader;
  for (size_t number = 0; number < runs.size(); ++number) {
    for (const TileCall& call : runs[number]) {
      for (const Slot& in : call.in) last_reader[in.value] = number;
    }
  }
  std::map<int, size_t> tiles;  // by value
  std::set<size_t> vacant;
  for (size_t number = 0; number < runs.size(); ++number) {
    for (TileCall& call : runs[number]) {
      const int made = call.out.value;
      if (made >= 0 && (last_reader[made] != number || call.out.is_f64 != call.uses_f64())) {
        const size_t tile = vacant.empty() ? tiles.size() : vacant.extract(vacant.begin()).value();
        tiles[made] = tile;
      }
      for (Slot* slot : {&call.out, &call.in[0], &call.in[1], &call.in[2]}) {
        if (tiles.contains(slot->value)) slot->offset = tile_at(tiles.at(slot->value));
      }
    }
    std::erase_if(tiles, [&](const auto& entry) {
      return last_reader[entry.first] <= number && vacant.insert(entry.second).second;
    });
  }
}

}  // namespace hebbly::cpu

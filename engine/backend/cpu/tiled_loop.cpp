#include "engine/backend/cpu/tiled_loop.hpp"

namespace hebbly::cpu {
namespace {

void run_part(const TiledLoop& parallel_loop, const Frame& frame, i64 first_line, i64 end_line,
              i64 first_row, i64 end_row) {
  const Bases bases{
      0, distance(frame.agent, frame.shared),
      frame.for_part(first_line + first_row, parallel_loop.scratch, parallel_loop.scratch_bytes)
          .scratch_shift};
  for_each_call(parallel_loop, bases, {first_line, end_line}, {first_row, end_row},
                [&](const Call& call) { call.run(&call, frame); });
}

}  // namespace

const Call* run_tiled(const Call* call, const Frame& frame) {
  const auto& parallel_loop = *static_cast<const TiledLoop*>(call->detail);
  const i64 work = i64{parallel_loop.rows} * parallel_loop.lines * parallel_loop.operations;
  if (parallel_loop.lines > 1 && parallel_loop.lines_are_apart) {
    frame.share(parallel_loop.lines, parallel_loop.lines_in_tile, work, [&](i64 first, i64 end) {
      run_part(parallel_loop, frame, first, end, 0, parallel_loop.rows);
    });
  } else {
    frame.share(parallel_loop.rows, parallel_loop.tile, parallel_loop.tiles_are_apart ? work : 0,
                [&](i64 first, i64 end) {
                  run_part(parallel_loop, frame, 0, parallel_loop.lines, first, end);
                });
  }
  return call + 1;
}

}  // namespace hebbly::cpu

// Simulates a fitted network, and reads its weights. All values are scaled as in its training.
#pragma once

#include <functional>

#include "engine/network_fit/network_document.hpp"
#include "hebbly/simulation.hpp"

namespace hebbly {

struct FittedNetwork::State {
  using Frames = network_fit::Frames;
  // Returns a variable of the population `cells`, with a column for each fit.
  using ReadCells = std::function<Frames(const std::string& variable)>;
  using VisitFrame = std::function<void(i64 frame, const ReadCells& read)>;

  explicit State(const Source& source);

  // `contexts` holds consecutive windows of `context` frames, and `inputs` consecutive windows of
  // `context` + `horizon` frames. Returns windows of `horizon` frames, averaged over the fits.
  [[nodiscard]] Frames forecast(const Frames& contexts, const Frames& inputs, i64 context,
                                i64 horizon, const RunOptions& options) const;
  // Corrects the network by each of `frames` in turn, and calls `visit` after each.
  void follow_frames(const Eigen::Ref<const Frames>& frames, const Eigen::Ref<const Frames>& inputs,
                     const RunOptions& options, const VisitFrame& visit) const;
  // Drives the network by noise for `frame_count` frames, and calls `visit` after each.
  void run_freely(i64 frame_count, const RunOptions& options, const VisitFrame& visit) const;

  // The weights of one fit from `sources` to `targets`.
  [[nodiscard]] Frames get_weights(i64 fit, const std::vector<i64>& targets,
                                   const std::vector<i64>& sources) const;
  // `mixing` has a column for each target. Returns its product with the weights of one fit.
  [[nodiscard]] Frames mix_targets(i64 fit, const Frames& mixing) const;
  [[nodiscard]] Eigen::ArrayXf get_table(const std::string& name) const;

  network_fit::NetworkDocument document;
  Model model;
  i64 fit_count, unit_count, input_count;

 private:
  // A projection's weights in one fit, with a row for each target.
  [[nodiscard]] Frames get_projection(const std::string& name, i64 fit) const;
  [[nodiscard]] Frames forecast_chunk(const Eigen::Ref<const Frames>& contexts,
                                      const Eigen::Ref<const Frames>& inputs, i64 context,
                                      i64 horizon, const RunOptions& options) const;
  void simulate(const network_fit::NetworkDocument& variant, i64 frame_count, RunOptions options,
                const std::function<void(i64, Simulation&)>& visit) const;
};

}  // namespace hebbly

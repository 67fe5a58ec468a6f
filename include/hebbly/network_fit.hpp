// Fits a recurrent network with one unit for each recorded neuron. docs/fitting-networks.md
// describes the methods, the scores and the files.
#pragma once

#include <cmath>

#include "recording.hpp"
#include "run.hpp"

namespace hebbly {

// The options of `hebbly fit-network`.
struct NetworkFitOptions {
  enum class Method { gradient, rls };
  // `automatic` is dense for up to 256 units, and otherwise low-rank.
  enum class Connectivity { automatic, low_rank, dense };

  Method method = Method::gradient;
  Connectivity connectivity = Connectivity::automatic;
  std::optional<i64> rank{};        // of a low-rank network; 16 by default
  std::optional<Source> network{};  // a changed copy of a library network, to fit in its place
  std::vector<Setting> settings{};  // of the network's parameters, or of the training's
  // A table with a row for each target and a column for each source. 0 forbids the connection.
  std::filesystem::path mask{};
  // These have an entry for each unit, or none. A type is "excitatory", "inhibitory" or "unknown".
  std::vector<std::string> cell_types{}, regions{};
  std::filesystem::path cells{};  // a CSV file whose columns "type" and "region" give those entries
  std::string label{};            // the trials' column whose classes become inputs
  std::string sensor{};           // a calcium sensor of the library
  i64 context = 8;                // the frames from which a forecast starts
  i64 horizon = 8;                // the frames that it predicts
  // `run.out` is the output directory, and each agent is an independent fit.
  RunOptions run{.agents = 8, .out = "network"};
};

// What a fit found. Errors are mean squared errors on the test frames, with each unit scaled by its
// mean and standard deviation over the training frames.
struct NetworkReport {
  struct Score {
    std::string name;
    double error;
    std::vector<double> error_by_horizon;
  };
  // A statistic of the recording, and its mean over the agents' free runs.
  struct Statistic {
    double data = NAN, model = NAN;
  };
  struct FreeRun {
    std::vector<double> frequencies;  // in Hz
    std::vector<Statistic> spectrum;  // the units' mean power at each frequency
    Statistic correlation;            // the root mean square over pairs of units
    Statistic dimensionality;         // the participation ratio
    double correlation_match = NAN;   // between the model's and the data's pairwise correlations
  };
  struct Reliability {
    double shift_test_p = NAN;       // of the hypothesis that no unit predicts another
    double shift_test_effect = NAN;  // the fraction by which the shifts raise the error
    double agreement = NAN;          // the mean correlation between two agents' weights
    double threshold = INFINITY;     // the t statistic from which a weight is reliable
    double reliable_fraction = 0;    // of the weights
  };
  // The mean input that the units of region `target` receive from those of region `source`.
  struct Current {
    std::string target, source;
    double strength;  // the root mean square over frames
    double t_statistic;
    bool is_reliable;
  };

  std::string recording, network;
  std::vector<i64> rois;
  double rate = 0;
  i64 training_frames = 0, validation_frames = 0, test_frames = 0;
  i64 context = 0, horizon = 0;
  std::vector<i64> updates;   // that each agent had made when its validation error was lowest
  std::vector<Score> scores;  // of the network, and then of the baselines
  FreeRun free_run;
  Reliability reliability;
  std::vector<std::string> regions;
  std::vector<Current> currents;
  std::vector<std::string> warnings;
};

// Fits networks to `recording`, and writes model.json, its tables and report.json into the
// directory `options.run.out`. Throws std::runtime_error if `options.run.progress` returns false.
HEBBLY_API NetworkReport fit_network(const Recording& recording, const NetworkFitOptions& options);
HEBBLY_API std::string to_json(const NetworkReport& report);

// The model.json that fit_network wrote, with its tables loaded. Copies share them.
class FittedNetwork {
 public:
  HEBBLY_API explicit FittedNetwork(const Source& model);

  // Predicts the `horizon` frames that follow each context, averaged over the fits. `contexts` and
  // the result have the axes window, frame and unit, and the recording's units. NaN is a missing
  // value. `inputs` has the axes window, frame and input, and covers the context and the horizon.
  // Without it, all inputs are 0.
  [[nodiscard]] HEBBLY_API Array forecast(const Array& contexts, i64 horizon,
                                          const Array& inputs = {},
                                          const RunOptions& options = {}) const;
  // The weights in the recording's units, with the axes agent, target and source.
  [[nodiscard]] HEBBLY_API Array get_weights() const;
  // For each target and source, the mean weight over the fits divided by its standard error. It is
  // NaN with fewer than 4 fits, and for a weight that cannot change.
  [[nodiscard]] HEBBLY_API Array get_t_statistics() const;

  struct State;
  [[nodiscard]] const State& get_state() const { return *state_; }  // for the library's own use

 private:
  std::shared_ptr<const State> state_;
};

}  // namespace hebbly

// Price, first chapter: unsupervised learners, from a predictive coder to Barlow twins.
#include <fmt/format.h>

#include "hebbly/population.hpp"
#include "models/studies.hpp"

namespace hebbly {
namespace {

constexpr double kEntropyBin = 0.1;  // of a photograph's standard deviation

void predict(Study& study, i64 agents) {
  const Sweep correlations{"a", {"0.5", "0.9", "0.97"}};
  const Experiment temporal = study.run_model("temporal-coder", agents,
                                              load_built_in("temporal-coder", {}, {correlations}));
  for (i64 k = 0; k < std::ssize(correlations.values); ++k) {
    const double a = std::stod(correlations.values[k]);
    const double ideal = std::log2(1 / (1 - a * a)) / 2;
    const Series saved =
        std::log(temporal.at("signal_variance", k) / temporal.at("residual_variance", k)) /
        std::log(4.0);
    study.claim_below(
        fmt::format("At a = {}, the anti-Hebbian coder saves {:.2f} bits, to within 0.05", a,
                    ideal),
        std::abs(saved - ideal), 0.05);
  }
  std::vector<Setting> settings;
  if (!study.is_quick()) settings = {{"side", "50"}, {"updates", "10000"}, {"rate", "0.0003"}};
  const Experiment spatial =
      study.run_model("spatial-coder", agents, load_built_in("spatial-coder", settings));
  study.claim_above(
      "On new photographs, the spatial coder's residuals have less entropy than the pixels: bits "
      "saved",
      spatial.each(0, [&](i64 row) {
        const auto bits = [&](const char* record) {
          return entropy(series_of(spatial.of_agent(record, row)), kEntropyBin);
        };
        return bits("pixels") - bits("residuals");
      }));
}

void find_components(Study& study, i64 agents) {
  const CheckedModel model = load_built_in("principal-components");
  const Experiment run = study.run_model("principal-components", agents, model);
  const Table& table = *std::ranges::find(model.variables, "images", &Variable::name)->data;
  const Array images{{"sample", "unit"}, {table.rows, table.columns}, table.values};
  const auto learnt = [&](const char* record, i64 row) {
    Array weights = run.of_agent(record, row);
    return Array{{"component", "unit"}, {weights.shape[1], weights.shape[2]}, weights.values};
  };
  const Array exact = principal_components(images, learnt("sanger", 0).shape[0]).directions;
  const auto get_min_cosine = [&](const char* record) {
    return run.each(0, [&](i64 row) {
      const Array actual = learnt(record, row);
      double min_cosine = 1;
      for (i64 k = 0; k < actual.shape[0]; ++k)
        min_cosine =
            std::min(min_cosine, std::abs(cosine_similarity(row_of(actual, k), row_of(exact, k))));
      return min_cosine;
    });
  };
  study.claim_above("Oja's rule finds the first eigenvector: the cosine is over 0.99",
                    get_min_cosine("oja"), 0.99);
  study.claim_above("Sanger's rule finds four in order: the least cosine is over 0.99",
                    get_min_cosine("sanger"), 0.99);
  const double best = probabilistic_pca_likelihood(images, exact);
  study.claim_below(
      "They give probabilistic PCA its greatest log-likelihood, to within 0.1 an image",
      run.each(0,
               [&](i64 row) {
                 return best - probabilistic_pca_likelihood(images, learnt("sanger", row));
               }),
      0.1);
}

void grow_fields(Study& study, i64 agents, const std::string& name) {
  const Experiment run = study.run_model(name, agents, load_built_in(name));
  const auto selectivity = [&](i64 stage) {
    return run.each(0, [&](i64 row) {
      Array fields = select_rows(run.of_agent("fields", row), {stage});
      fields.shape.erase(fields.shape.begin());
      Series selectivities(fields.shape[0]);
      for (size_t unit = 0; unit < selectivities.size(); ++unit)
        selectivities[unit] = orientation_selectivity(row_of(fields, i64(unit)));
      return mean(selectivities);
    });
  };
  study.claim_above(name + ": the fields become oriented, with a mean selectivity over 0.4",
                    selectivity(1), 0.4);
  study.figure(name + ": their selectivity before learning", selectivity(0));
}

// Agents of the same number draw alike in every condition, so their losses can be subtracted.
Experiment descend(Study& study, i64 agents, const std::string& name) {
  const Sweep gains{"gain", {"0.99999", "1", "1.00001"}};
  const Experiment still = study.run_model(
      name + "-gradient", agents,
      load_built_in(name, {{"epochs", "1"}, {"updates", "1"}, {"rate", "0"}, {"examples", "1000"}},
                    {gains}),
      Precision::f64);
  const Series difference = (still.at("loss", 2) - still.at("loss", 0)) / 2e-5;
  study.claim_below(name + ": its gradient matches a finite difference, to 1e-5",
                    std::abs(still.at("slope", 1) / difference - 1.0), 1e-5);
  std::vector<Setting> settings;
  if (!study.is_quick()) settings = {{"examples", "60000"}, {"updates", "600"}};
  Experiment run = study.run_model(name, agents, load_built_in(name, settings));
  study.claim_below(name + ": training takes its loss under a third of the first",
                    run.at("loss") / still.at("loss", 1), 1.0 / 3);
  return run;
}

}  // namespace

void unsupervised(Study& study) {
  const i64 agents = study.is_quick() ? 4 : 16;
  predict(study, agents);
  find_components(study, agents);
  for (const char* name : {"bcm-fields", "sparse-coder"}) grow_fields(study, agents, name);
  descend(study, agents, "variational-autoencoder");
  const Experiment twins = descend(study, agents, "barlow-twins");
  study.claim_above("barlow-twins: a unit's correlation between the two distortions is over 0.9",
                    twins.at("invariance"), 0.9);
  study.claim_below("barlow-twins: that between different units is under 0.2",
                    twins.at("redundancy"), 0.2);
}

}  // namespace hebbly

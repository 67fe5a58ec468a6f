// Takes a job's agents through the protocol, wave by wave, into the result file and the journal.
#include <future>

#include "engine/io/output_guard.hpp"
#include "engine/run/job.hpp"
#include "engine/run/state_writer.hpp"
#include "engine/run/status_line.hpp"

namespace hebbly {
namespace {

using Ending = Report::Ending;

// A closed loop's segments may be one step each, so they are written many at a time.
constexpr i64 kMaxGatheredBytes = 1 << 20;
constexpr i64 kSegmentOutputBytes = 512;  // beyond its samples

class Execution {
 public:
  Execution(Job& job, Communicator* team, const Supervisor& supervisor)
      : job_(job),
        options_(job.options),
        team_(team),
        supervisor_(supervisor),
        status_(job.model, job.options.watch) {
    progress_.report.forecast = job.forecast;
    progress_.report.forecast.synapses = 0;
    progress_.row = job.first_row;
  }

  Report run() {
    if (is_first()) {
      check_output(job_.model, options_);
      result_lock_.emplace(options_.out, "--out");
      if (!options_.save_state.empty()) state_lock_.emplace(options_.save_state, "--save-state");
    }
    const bool is_done = is_first() && is_already_complete();
    if (!exchange(is_done ? "done" : "").front().empty()) {
      progress_.report.forecast.synapses = job_.forecast.synapses;
      progress_.report.forecast.description.notes.emplace_back("the run was already complete");
      return progress_.report;
    }
    if (is_first() && !options_.resume) Journal::remove_all(options_.out);
    exchange("");
    if (has_checkpoints() || job_.ranks > 1) open_journal();
    exchange("");
    if (is_first()) open_result();
    for (const auto& [compiled_model, first_row, agents] : job_.batches) {
      while (progress_.row < first_row + agents && report().ending == Ending::finished)
        run_wave(*compiled_model, {progress_.row, std::min(compiled_model->wave_size,
                                                           first_row + agents - progress_.row)});
      compiled_model->release_memory();
    }
    const Stopwatch last_write;
    write_gathered();
    finish_writing();
    if (team_ != nullptr) gather();
    report().seconds.simulate += last_write.seconds();
    report().seconds.compile = job_.compile_seconds;
    if (is_first()) close_result();
    return report();
  }

 private:
  Report& report() { return progress_.report; }
  [[nodiscard]] bool is_first() const { return job_.rank == 0; }
  [[nodiscard]] bool has_checkpoints() const {
    return options_.checkpoint_seconds > 0 || options_.resume;
  }
  std::vector<std::string> exchange(const std::string& message) {
    return team_ != nullptr ? team_->exchange(message) : std::vector{message};
  }

  // A batch job may be started again after it has finished.
  [[nodiscard]] bool is_already_complete() const {
    if (!options_.resume || options_.force || !std::filesystem::exists(options_.out) ||
        std::filesystem::exists(Journal::get_directory(options_.out)))
      return false;
    const Result result(options_.out);
    std::string problem = "the result is " + result.text("status");
    if (result.text("status") == "complete") {
      const std::string differences =
          job_.identity.list_differences(RunIdentity::parse(result.text("identity")));
      if (differences.empty() && has_saved_state()) return true;
      problem = differences.empty() ? options_.save_state.string() + " is not its saved state"
                : result.text("identity").empty()
                    ? "version " + result.text("version") + " did not record its inputs"
                    : "the result differs in: " + differences;
    }
    SourceLocation{options_.out, "--resume", ""}.fail(
        "there is no checkpoint, and the file is not the run's complete result: " + problem,
        "Choose another with --out, or replace it with --force.");
  }

  [[nodiscard]] bool has_saved_state() const {
    return options_.save_state.empty() ||
           (std::filesystem::exists(options_.save_state) &&
            Result(options_.save_state).text("identity") == job_.identity.to_text());
  }

  void open_journal() {
    journal_.emplace(options_.out, job_.rank);
    progress_.identity = job_.get_checkpoint_identity();
    auto last = options_.resume ? journal_->last() : std::nullopt;
    if (!last) {
      for (const Job::Batch& batch : job_.batches)
        progress_.wave_sizes.push_back(batch.compiled_model->wave_size);
      journal_->open(progress_);
      return journal_->save(progress_, {});
    }
    Checkpoint& last_checkpoint = last->first;
    const std::string differences = progress_.identity.list_differences(last_checkpoint.identity);
    if (!differences.empty()) {
      SourceLocation{Journal::get_directory(options_.out), "--resume", ""}.fail(
          "the checkpoint is of another run, which differs in: " + differences,
          "Give the same command as before, or choose another --out.");
    }
    Journal::replay(options_.out, job_.rank, last_checkpoint,
                    [](SegmentOutput& /*only checked*/) {});
    journal_->open(last_checkpoint);
    const i64 synapses = last_checkpoint.report.forecast.synapses;
    progress_ = std::move(last_checkpoint);
    report().forecast = job_.forecast;
    report().forecast.synapses = synapses;
    report().ending = Ending::finished;
    for (size_t k = 0; k < job_.batches.size(); ++k)
      job_.batches[k].compiled_model->wave_size = progress_.wave_sizes.at(k);
    agents_to_restore_.emplace(std::move(last->second));
    is_resumed_ = true;
  }

  void open_result() {
    const bool replaces = options_.force || options_.resume;
    file_.emplace(options_.out, replaces);
    job_.describe(*file_);
    recorder_.emplace(*file_, job_.model, job_.conditions, job_.extent, job_.capacities);
    if (!options_.save_state.empty())
      state_.emplace(job_.model, job_.conditions, options_, job_.identity, replaces);
    replay(0, progress_);
  }

  // It comes after the first wave has been built and loaded, so that an error there changes no
  // file.
  void publish_result() {
    if (!is_first() || std::exchange(is_published_, true)) return;
    // The partial result of a resumed run has just been rebuilt from its journal.
    if ((options_.force || options_.resume) && (!is_resumed_ || has_complete_result()))
      backups_.push_back(back_up_output(options_.out));
    file_->publish();
  }

  [[nodiscard]] bool has_complete_result() const {
    try {
      return Result(options_.out).complete();
    } catch (const std::runtime_error&) {
      return false;  // it is missing, or was killed in mid-write
    }
  }

  void record(const SegmentOutput& segment_output) {
    segment_output.state.empty() ? recorder_->write(segment_output) : state_->write(segment_output);
  }

  void replay(int rank, const Checkpoint& until) {
    Journal::replay(options_.out, rank, until, [&](SegmentOutput& segment_output) {
      segment_output.model = &job_.get_compiled_model(segment_output.first_row).model;
      segment_output.plan = &job_.get_compiled_model(segment_output.first_row).plan();
      record(segment_output);
    });
  }

  void unless_the_disk_is_full(const std::function<void()>& write) {
    try {
      write();
    } catch (const DiskFull&) {
      report().ending = Ending::disk_full;
    }
  }

  void write_gathered() {
    gathered_bytes_ = 0;
    if (!gathered_.empty())
      unless_the_disk_is_full([&] { record(joined(std::exchange(gathered_, {}))); });
  }

  void finish_writing() {
    if (writing_.valid()) unless_the_disk_is_full([&] { writing_.get(); });
  }

  void run_wave(CompiledModel& compiled_model, const Wave& wave) {
    compiled_model.start(wave, job_.conditions, report());
    if (progress_.mark > 0) {
      compiled_model.restore(*agents_to_restore_);
    } else if (job_.saved) {
      load_state(compiled_model, wave);
    }
    agents_to_restore_.reset();
    publish_result();
    compiled_model.run(
        progress_.mark, job_.conditions, report(),
        [&](SegmentOutput segment_output, i64 next_steps) {
          return take(compiled_model, std::move(segment_output), next_steps);
        },
        writing_);
    // A Simulation may be finished at any step, and its state is saved there.
    const bool is_at_end = report().ending == Ending::finished ||
                           (supervisor_ && report().ending == Ending::interrupted);
    if (is_at_end && !options_.save_state.empty()) save_state(compiled_model, wave);
    if (report().ending != Ending::finished) return;
    progress_.row += wave.agents;
    progress_.mark = 0;
    // While other ranks are still running, this rank's share must not be lost.
    if (progress_.row < job_.end_row ? is_due() : has_checkpoints() && team_ != nullptr)
      checkpoint({});
  }

  void load_state(CompiledModel& compiled_model, const Wave& wave) {
    try {
      job_.saved->load(compiled_model, wave, job_.conditions);
    } catch (const UserError&) {
      // A checkpoint of no steps would only make the corrected command fail.
      if (is_first() && !is_published_ && !is_resumed_) Journal::remove_all(options_.out);
      throw;
    }
  }

  void save_state(CompiledModel& compiled_model, const Wave& wave) {
    write_gathered();
    finish_writing();
    SegmentOutput segment_output{
        &compiled_model.model, &compiled_model.plan(),       {},
        wave.first_row,        compiled_model.read_faults(), std::make_shared<Buffer<std::byte>>()};
    segment_output.state = capture_state(compiled_model, last_step_);
    unless_the_disk_is_full([&] { store(segment_output); });
  }

  void store(const SegmentOutput& segment_output) {
    if (journal_) journal_->append(segment_output);
    if (is_first()) record(segment_output);
  }

  // One segment goes to disk while the next one runs.
  i64 take(CompiledModel& compiled_model, SegmentOutput segment_output, i64 next_steps) {
    const i64 step = segment_output.segment.end_step - job_.model.first_step;
    const auto agents = double(segment_output.faults.size());
    const double done = (double(segment_output.first_row - job_.first_row) +
                         agents * double(step) / double(std::max<i64>(job_.extent.steps, 1))) /
                        double(job_.end_row - job_.first_row);
    const bool is_over =
        segment_output.segment.is_last || !std::ranges::contains(segment_output.faults, kNoFault);
    const bool has_news = options_.progress && (segment_output.segment.steps > 0 || is_over);
    if (has_news && options_.status) options_.status(status_.describe(segment_output));
    progress_.mark = segment_output.segment.end_mark;
    last_step_ = segment_output.segment.end_step;
    finish_writing();
    if (report().ending != Ending::finished) return 0;
    if (supervisor_) {
      gathered_bytes_ += std::ssize(*segment_output.samples) + kSegmentOutputBytes;
      gathered_.push_back(std::move(segment_output));
      if (is_over || gathered_bytes_ > kMaxGatheredBytes) write_gathered();
      next_steps = std::min(next_steps, supervisor_(compiled_model, step, is_over));
    } else {
      writing_ =
          std::async(std::launch::deferred,
                     [this, moved_output = std::move(segment_output)] { store(moved_output); });
    }
    const bool stops = next_steps == 0 || (has_news && !options_.progress(done));
    if (is_over) return 0;
    // Too little is left to be worth stopping for.
    const bool is_interrupted = stops && done < 1;
    if (has_checkpoints() && (is_interrupted || is_due()))
      checkpoint([&](BlockFile& file) { compiled_model.save(file); });
    if (is_interrupted && report().ending == Ending::finished)
      report().ending = Ending::interrupted;
    return report().ending == Ending::finished ? std::max<i64>(next_steps, 1) : 0;
  }

  [[nodiscard]] bool is_due() const {
    return options_.checkpoint_seconds > 0 &&
           since_checkpoint_.seconds() >= options_.checkpoint_seconds;
  }

  void checkpoint(const std::function<void(BlockFile&)>& write_agents) {
    finish_writing();
    if (report().ending != Ending::finished) return;
    unless_the_disk_is_full([&] { journal_->save(progress_, write_agents); });
    since_checkpoint_ = {};
  }

  // Every rank gets the sum of the reports, and rank 0 also gets the other ranks' samples.
  void gather() {
    progress_.journal_bytes = 0;
    if (report().ending != Ending::disk_full)
      unless_the_disk_is_full([&] { journal_->sync(progress_); });
    const std::vector<std::string> messages = exchange(encode(progress_));
    report().faults.clear();
    report().capped_loops.clear();
    for (int rank = 0; rank < job_.ranks; ++rank) {
      const Checkpoint other = decode_checkpoint(messages[rank]);
      const Report& other_report = other.report;
      report().ending = std::max(report().ending, other_report.ending);
      report().forecast.synapses =
          std::max(report().forecast.synapses, other_report.forecast.synapses);
      report().faults.insert(report().faults.end(), other_report.faults.begin(),
                             other_report.faults.end());
      report().capped_loops.resize(
          std::max(report().capped_loops.size(), other_report.capped_loops.size()));
      for (size_t k = 0; k < other_report.capped_loops.size(); ++k)
        report().capped_loops[k] = {
            other_report.capped_loops[k].origin,
            report().capped_loops[k].times + other_report.capped_loops[k].times};
      if (is_first() && rank > 0) unless_the_disk_is_full([&] { replay(rank, other); });
    }
  }

  void close_result() {
    const bool is_finished = report().ending == Ending::finished;
    publish_result();
    if (state_ && (is_finished || (supervisor_ && report().ending == Ending::interrupted))) {
      if (options_.force || options_.resume)
        backups_.push_back(back_up_output(options_.save_state));
      state_->finish(supervisor_ ? last_step_ : job_.model.first_step + job_.extent.steps);
    }
    file_->set_status(is_finished, report().status());
    state_.reset();
    recorder_.reset();
    file_.reset();
    if (journal_ && (is_finished || !has_checkpoints())) {
      BlockFile(options_.out, "rb").sync();
      journal_.reset();
      Journal::remove_all(options_.out);
    }
    if (options_.force || options_.resume) resolve_backups();
  }

  void resolve_backups() {
    if (report().ok()) {
      remove_backups(options_.out);
      if (!options_.save_state.empty()) remove_backups(options_.save_state);
      return;
    }
    for (const std::filesystem::path& backup : backups_) {
      if (!backup.empty()) report().backups.push_back(backup);
    }
  }

  Job& job_;
  const RunSettings& options_;
  Communicator* team_;
  const Supervisor& supervisor_;
  StatusLine status_;
  std::optional<OutputLock> result_lock_, state_lock_;
  std::vector<std::filesystem::path> backups_;
  bool is_resumed_ = false;
  bool is_published_ = false;
  i64 last_step_ = 0;  // that the current wave has reached
  Checkpoint progress_;
  std::optional<BlockFile> agents_to_restore_;
  std::optional<Journal> journal_;
  std::optional<ResultWriter> file_;
  std::optional<Recorder> recorder_;
  std::optional<StateWriter> state_;
  Stopwatch since_checkpoint_;
  std::vector<SegmentOutput> gathered_;
  i64 gathered_bytes_ = 0;
  std::future<void> writing_;
};

}  // namespace

Report execute(Job& job, Communicator* team, const Supervisor& supervisor) {
  return Execution(job, team, supervisor).run();
}

}  // namespace hebbly

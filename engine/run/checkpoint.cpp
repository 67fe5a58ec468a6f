#include "engine/run/checkpoint.hpp"

#include <cereal/archives/binary.hpp>
#include <cereal/types/map.hpp>
#include <cereal/types/string.hpp>
#include <cereal/types/variant.hpp>
#include <cereal/types/vector.hpp>
#include <fmt/format.h>
#include <unistd.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <sstream>
#include <utility>

// NOLINTBEGIN(bugprone-macro-parentheses)
#define HEBBLY_STORED(Type, ...)                   \
  template <class Archive>                         \
  void serialize(Archive& archive, Type& object) { \
    archive(__VA_ARGS__);                          \
  }
// NOLINTEND(bugprone-macro-parentheses)

namespace hebbly {

HEBBLY_STORED(SourceLocation, object.file, object.path, object.text)
HEBBLY_STORED(Samples, object.first_step, object.interval, object.count, object.trial,
              object.first_bin)
HEBBLY_STORED(SampleClock::Repeat, object.phase, object.count)
HEBBLY_STORED(TimeSegment::Series::Part, object.samples, object.repeats)
HEBBLY_STORED(TimeSegment::Series, object.offset, object.count, object.parts)
HEBBLY_STORED(Synapses, object.row_offsets, object.targets)
HEBBLY_STORED(StateArray, object.path, object.shape, object.capacity, object.values)
HEBBLY_STORED(SegmentOutput, object.segment.records, object.segment.sample_bytes,
              object.segment.end_step, object.first_row, object.faults, object.state)
HEBBLY_STORED(Report::Fault, object.row, object.agent, object.time, object.is_divergence,
              object.message)
HEBBLY_STORED(Report::CappedLoop, object.origin, object.times)
HEBBLY_STORED(Report, object.forecast.synapses, object.ending, object.faults, object.capped_loops,
              object.seconds.build, object.seconds.simulate)
HEBBLY_STORED(Checkpoint, object.identity.entries, object.wave_sizes, object.row, object.mark,
              object.journal_bytes, object.journal_checksum, object.report)

namespace {

namespace fs = std::filesystem;

// The first block of a checkpoint names the version that wrote it, except in version 0.1.0.
const std::string kCheckpointTag = std::string("Hebbly ") + version();
constexpr std::string_view kFirstVersionTag = "Hebbly checkpoint 3";

template <class... Values>
std::string stored(const Values&... values) {
  std::ostringstream stream;
  cereal::BinaryOutputArchive{stream}(values...);
  return std::move(stream).str();
}

template <class... Values>
void restore(std::string bytes, Values&... values) {
  std::istringstream stream(std::move(bytes));
  cereal::BinaryInputArchive{stream}(values...);
}

fs::path stem_of(const fs::path& result, int rank) {
  return Journal::get_directory(result) / std::to_string(rank);
}

}  // namespace

std::string encode(const Checkpoint& checkpoint) { return stored(checkpoint); }

Checkpoint decode_checkpoint(const std::string& bytes) {
  Checkpoint checkpoint;
  restore(bytes, checkpoint);
  return checkpoint;
}

std::string checksum(std::span<const std::byte> bytes) {
  return fmt::format("{:016x}", XXH3_64bits(bytes.data(), bytes.size()));
}

BlockFile::BlockFile(const fs::path& path, const char* mode, u64 checksum)
    : path_(path), file_(std::fopen(path.c_str(), mode), std::fclose), checksum_(checksum) {
  if (!file_ && mode[0] == 'r') fail_damaged();
  require_written(bool(file_));
}

void BlockFile::fail_damaged() const {
  SourceLocation{path_, "", ""}.fail(
      "a file of the checkpoint is missing or damaged",
      "Put back a copy, or start again with --force and without --resume.");
}

void BlockFile::require_written(bool is_written) const {
  if (!is_written) throw_write_error(errno, path_);
}

void BlockFile::write(std::string_view bytes) {
  checksum_ = XXH3_64bits_withSeed(bytes.data(), bytes.size(), checksum_);
  const Head head{bytes.size(), checksum_};
  require_written(std::fwrite(&head, sizeof head, 1, file_.get()) == 1 &&
                  (bytes.empty() || std::fwrite(bytes.data(), bytes.size(), 1, file_.get()) == 1));
}

BlockFile::Head BlockFile::read_head() {
  Head head{};
  if (std::fread(&head, sizeof head, 1, file_.get()) != 1 || head.length > fs::file_size(path_))
    fail_damaged();
  return head;
}

void BlockFile::read_body(const Head& head, std::span<std::byte> bytes) {
  if (head.length != bytes.size() ||
      (!bytes.empty() && std::fread(bytes.data(), bytes.size(), 1, file_.get()) != 1) ||
      XXH3_64bits_withSeed(bytes.data(), bytes.size(), checksum_) != head.checksum)
    fail_damaged();
  checksum_ = head.checksum;
}

std::string BlockFile::read() {
  const Head head = read_head();
  std::string bytes(head.length, '\0');
  read_body(head, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

void BlockFile::read(std::span<std::byte> bytes) { read_body(read_head(), bytes); }

void BlockFile::sync() {
  require_written(std::fflush(file_.get()) == 0 && fsync(fileno(file_.get())) == 0);
}

i64 BlockFile::position() const { return ftello(file_.get()); }

fs::path Journal::get_directory(const fs::path& result) {
  return fs::path(result) += ".checkpoint";
}

// Half of a checkpoint would be refused as damaged, so the directory goes all at once.
void Journal::remove_all(const fs::path& result) {
  if (!fs::exists(get_directory(result))) return;
  const fs::path spent = get_directory(result) += fmt::format(".{}.spent", getpid());
  fs::rename(get_directory(result), spent);
  std::error_code still_open;
  fs::remove_all(spent, still_open);
}

void Journal::replay(const fs::path& result, int rank, const Checkpoint& until,
                     const std::function<void(SegmentOutput&)>& take) {
  if (until.journal_bytes == 0) return;
  BlockFile file(stem_of(result, rank) += ".journal", "rb");
  for (SegmentOutput segment_output{}; file.position() < until.journal_bytes;) {
    bool has_synapses = false;
    std::map<GraphId, std::vector<Synapses>> synapses;
    restore(file.read(), segment_output, has_synapses, synapses);
    if (has_synapses)
      segment_output.synapses = std::make_shared<decltype(synapses)>(std::move(synapses));
    segment_output.samples = std::make_shared<Buffer<std::byte>>(
        segment_output.faults.size() * segment_output.segment.sample_bytes);
    file.read(*segment_output.samples);
    take(segment_output);
  }
  if (file.last_checksum() != until.journal_checksum) file.fail_damaged();
}

Journal::Journal(const fs::path& result, int rank) : stem_(stem_of(result, rank)) {}

std::optional<std::pair<Checkpoint, BlockFile>> Journal::last() const {
  const fs::path path = fs::path(stem_) += ".state";
  if (!fs::exists(path)) return std::nullopt;
  BlockFile file(path, "rb");
  if (const std::string tag = file.read(); tag != kCheckpointTag) {
    const std::string writer = tag == kFirstVersionTag ? "Hebbly 0.1.0" : tag;
    SourceLocation{path, "", ""}.fail(
        fmt::format("{} wrote this checkpoint, and the running Hebbly is another version, {}",
                    writer, version()),
        fmt::format("Resume with {}.", writer));
  }
  Checkpoint checkpoint = decode_checkpoint(file.read());
  return std::pair{std::move(checkpoint), std::move(file)};
}

void Journal::open(const Checkpoint& from) {
  const fs::path path = fs::path(stem_) += ".journal";
  fs::create_directories(stem_.parent_path());
  if (fs::exists(path)) fs::resize_file(path, from.journal_bytes);
  file_.emplace(path, "ab", from.journal_checksum);
}

void Journal::append(const SegmentOutput& segment_output) {
  // The graphs of a wave are written once. A saved state carries its own.
  const bool has_synapses =
      segment_output.synapses &&
      std::exchange(synapses_written_, segment_output.synapses) != segment_output.synapses;
  const std::map<GraphId, std::vector<Synapses>> none;
  file_->write(
      stored(segment_output, has_synapses, has_synapses ? *segment_output.synapses : none));
  file_->write({reinterpret_cast<const char*>(segment_output.samples->data()),
                segment_output.samples->size()});
}

void Journal::sync(Checkpoint& checkpoint) {
  file_->sync();
  checkpoint.journal_bytes = i64(fs::file_size(fs::path(stem_) += ".journal"));
  checkpoint.journal_checksum = file_->last_checksum();
}

void Journal::save(Checkpoint checkpoint, const std::function<void(BlockFile&)>& write_agents) {
  sync(checkpoint);
  const fs::path temporary_path = fs::path(stem_) += ".draft";
  {
    BlockFile file(temporary_path, "wb");
    file.write(kCheckpointTag);
    file.write(encode(checkpoint));
    if (write_agents) write_agents(file);
    file.sync();
  }
  fs::rename(temporary_path, fs::path(stem_) += ".state");
}

}  // namespace hebbly

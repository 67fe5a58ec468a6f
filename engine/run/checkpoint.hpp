// The files that one rank writes during a run: a journal of its samples, and its last
// checkpoint. HDF5 does not survive a kill in mid-write, so a result is always rebuilt from
// journals.
#pragma once

#include <cstdio>
#include <optional>

#include "engine/run/identity.hpp"
#include "engine/run/recorder.hpp"

namespace hebbly {

struct Checkpoint {
  RunIdentity identity;         // what must be the same to resume
  std::vector<i64> wave_sizes;  // by batch
  i64 row = 0;                  // the first row of the running wave
  i64 mark = 0;                 // the wave's position on the timeline; 0 if it has not begun
  i64 journal_bytes = 0;
  u64 journal_checksum = 0;
  Report report;  // of the earlier waves
};

// Blocks of bytes, each with its length, and a checksum of itself and of all before it.
class BlockFile {
 public:
  BlockFile(const std::filesystem::path& path, const char* mode, u64 checksum = 0);

  void write(std::string_view bytes);
  // Fails if the block is damaged.
  std::string read();
  void read(std::span<std::byte> bytes);
  // Waits until all that was written is on the disk.
  void sync();
  [[nodiscard]] i64 position() const;
  [[nodiscard]] u64 last_checksum() const { return checksum_; }
  [[noreturn]] void fail_damaged() const;

 private:
  struct Head {
    u64 length, checksum;
  };
  Head read_head();
  void read_body(const Head& head, std::span<std::byte> bytes);
  void require_written(bool is_written) const;

  std::filesystem::path path_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
  u64 checksum_;
};

class Journal {
 public:
  // The directory of all ranks' files.
  static std::filesystem::path get_directory(const std::filesystem::path& result);
  static void remove_all(const std::filesystem::path& result);
  // `take` gets each segment output of a rank's journal up to the checkpoint, without its model
  // and plan.
  static void replay(const std::filesystem::path& result, int rank, const Checkpoint& until,
                     const std::function<void(SegmentOutput&)>& take);

  Journal(const std::filesystem::path& result, int rank);

  // The last checkpoint, if there is one. The returned file is positioned at the agents' memory.
  std::optional<std::pair<Checkpoint, BlockFile>> last() const;
  // Opens the journal for appending, and truncates it at the checkpoint `from`.
  void open(const Checkpoint& from);
  void append(const SegmentOutput& segment_output);
  // Waits until the journal is on the disk, and stores its length in `checkpoint`.
  void sync(Checkpoint& checkpoint);
  // The previous checkpoint stays valid until the new one is completely written.
  void save(Checkpoint checkpoint, const std::function<void(BlockFile&)>& write_agents);

 private:
  std::filesystem::path stem_;
  std::optional<BlockFile> file_;
  std::shared_ptr<const void> synapses_written_;
};

std::string encode(const Checkpoint& checkpoint);
Checkpoint decode_checkpoint(const std::string& bytes);
std::string checksum(std::span<const std::byte> bytes);

}  // namespace hebbly

// A damaged checkpoint is refused, or gives the unbroken run's bits.
#include <fstream>
#include <random>

#include "engine/run/checkpoint.hpp"
#include "tests/support/harness.hpp"

namespace hebbly::testing {
namespace {

using Blocks = std::vector<std::string>;  // each with its length and checksum
using Directory = std::map<std::string, Blocks>;

CheckedModel spiking_learner(int units) {
  return model_of(R"json(
    "parameters": {"units": 1},
    "populations": {"p": {"size": "units", "state": {"v": 0, "spike": false}}},
    "projections": {"S": {"from": "p", "to": "p", "weight": 0.1, "delay": "3 ms", "connect": {"probability": 0.4},
                          "use": "stdp", "with": {"high": 0.2}}},
    "step": ["p.v = normal() + S @ p.spike", "p.spike = p.v > 1", "S"],
    "protocol": [{"name": "trial", "repeat": 40, "steps": 9}],
    "record": {"v": {"of": "p.v", "by": "trial"}, "S": {"of": "S", "at": "end"}, "spikes": {"of": "p.spike"}})json",
                  {{"units", std::to_string(units)}});
}

Directory checkpoint_after(int segments, const CheckedModel& model, RunSettings options) {
  options.out = scratch_file("stopped.h5");
  Journal::remove_all(options.out);
  options.progress = [&](double /*done*/) { return --segments > 0; };
  EXPECT_FALSE(run(model, options).ok());
  Directory directory;
  for (const auto& entry :
       std::filesystem::directory_iterator(Journal::get_directory(options.out))) {
    std::ifstream file(entry.path(), std::ios::binary);
    for (u64 length = 0; file.read(reinterpret_cast<char*>(&length), sizeof length);) {
      std::string& block = directory[entry.path().filename()].emplace_back(length + 16, '\0');
      file.seekg(-8, std::ios::cur).read(block.data(), std::ssize(block));
    }
  }
  return directory;
}

// As a disk, a partial copy, or a mix-up of directories might.
void damage(Directory& directory, const Directory& other, std::mt19937_64& bits) {
  auto& [name, blocks] = *std::next(directory.begin(), i64(bits() % directory.size()));
  if (blocks.empty()) return;
  const size_t index = bits() % blocks.size();
  std::string& block = blocks[index];
  const size_t byte = bits() % (bits() % 2 == 0 ? 17 : block.size() + 1) % (block.size() + 1);
  const Blocks& foreign = other.at(name);
  const std::array<std::function<void()>, 8> edits{
      [&] { block.replace(byte, 1, 1, char(bits())); },
      [&] { block.erase(byte, 1 + bits() % 9); },
      [&, &blocks = blocks] { block.resize(byte), blocks.resize(index + 1); },
      [&] { block.clear(); },
      [&, &blocks = blocks] { block = std::string(blocks[bits() % blocks.size()]); },
      [&, &blocks = blocks] { std::swap(block, blocks[bits() % blocks.size()]); },
      [&] { block = foreign[index % foreign.size()]; },
      [&, &blocks = blocks] { blocks = foreign; }};
  edits.at(bits() % edits.size())();
}

TEST(Checkpoint, OfAnotherVersionIsRefusedByNameAndLeftIntact) {
  const RunSettings options{
      {.out = scratch_file("other-version.h5"), .device = DeviceKind::cpu, .resume = true}, {}};
  const std::filesystem::path path = Journal::get_directory(options.out) / "0.state";
  std::filesystem::create_directories(path.parent_path());
  for (const auto& [tag, version] :
       {std::pair{"Hebbly checkpoint 3", "Hebbly 0.1.0"}, {"Hebbly 9.1.0", "Hebbly 9.1.0"}}) {
    BlockFile(path, "wb").write(tag);
    EXPECT_THAT([&] { return run(spiking_learner(12), options); },
                ::testing::ThrowsMessage<UserError>(
                    ::testing::HasSubstr(std::string("Resume with ") + version)));
    EXPECT_EQ(BlockFile(path, "rb").read(), tag);
  }
}

TEST(Fuzz, Checkpoints) {
  const CheckedModel model = spiking_learner(12);
  RunSettings options{{.agents = 2, .device = DeviceKind::cpu, .threads = 1}, {}};
  const Outcome whole = simulate(model, options);
  options.resume = true;
  RunSettings reseeded = options;
  reseeded.seed = 1;
  const std::array directories{
      checkpoint_after(2, model, options), checkpoint_after(1, model, options),
      checkpoint_after(2, model, reseeded), checkpoint_after(2, spiking_learner(30), options)};
  options.out = scratch_file("resumed.h5");
  const std::filesystem::path journal_directory = Journal::get_directory(options.out);
  std::mt19937_64 bits(11);
  i64 refused = 0;
  const i64 runs = fuzz_runs();
  for (i64 done = 0; done < runs; ++done) {
    Directory directory = directories[0];
    for (u64 edits = done == 0 ? 0 : 1 + bits() % 2; edits > 0; --edits)
      damage(directory, directories.at(1 + bits() % 3), bits);
    std::filesystem::create_directories(journal_directory);
    for (const auto& [name, blocks] : directory) {
      std::ofstream file(journal_directory / name, std::ios::binary);
      for (const std::string& block : blocks) file << block;
    }
    try {
      ASSERT_TRUE(run(model, options).ok()) << done;
      for (const char* name : {"v", "S", "S/target", "spikes/time", "spikes/unit"}) {
        ASSERT_THAT(Result(options.out).read(name).values,
                    ::testing::Pointwise(::testing::NanSensitiveDoubleEq(), whole[name]))
            << done << name;
      }
    } catch (const UserError& error) {
      ASSERT_THAT(error.what(), ::testing::HasSubstr(journal_directory.string()));
      ASSERT_GT(done, 0);
      ++refused;
    }
  }
  EXPECT_GT(refused, runs / 2);
}

}  // namespace
}  // namespace hebbly::testing

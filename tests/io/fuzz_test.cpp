// Damaged files are read or refused, and nothing else.
#include <zlib.h>

#include <fstream>
#include <numeric>
#include <random>
#include <ranges>

#include "engine/io/edge_list.hpp"
#include "engine/io/spike_list.hpp"
#include "tests/support/harness.hpp"

namespace hebbly::testing {
namespace {

using namespace std::string_literals;

std::string damaged(std::string text, std::mt19937_64& bits) {
  static const std::vector<std::string> pieces{
      ",",  ";", "\n",   "\r",   "\"", "nan", "-",  "1e308", "999999999999",
      "\t", " ", "\xFF", "time", "0",  "(",   "\0"s};
  for (u64 edits = 1 + bits() % 4; edits > 0 && !text.empty(); --edits) {
    const size_t position = bits() % text.size();
    const u64 kind = bits() % 16;
    if (kind < 4) {
      text[position] = char(bits());
    } else if (kind < 10) {
      text.insert(position, pieces[bits() % pieces.size()]);
    } else if (kind < 15) {
      text.erase(position, 1 + bits() % 8);
    } else {
      text.resize(position);
    }
  }
  return text;
}

void fuzz(const std::string& name, const std::string& clean,
          const std::function<void(const std::filesystem::path&)>& read) {
  const auto path = write_file(name, clean);
  ASSERT_NO_THROW(read(path));
  std::mt19937_64 bits(7);
  i64 refused = 0;
  for (i64 left = fuzz_runs(); left > 0; --left) {
    const std::string text = damaged(clean, bits);
    std::ofstream(path, std::ios::binary) << text;
    try {
      read(path);
    } catch (const UserError& error) {
      ASSERT_THAT(error.what(), ::testing::HasSubstr(path.parent_path().string()));
      ASSERT_THAT(error.what(), ::testing::Not(::testing::HasSubstr("damaged (")));
      ++refused;
    }
  }
  EXPECT_GT(refused, 0);
}

void analyse_all(const std::filesystem::path& path, const ReadOptions& options) {
  const Recording recording = read_recording(path, options);
  ASSERT_EQ(std::ssize(recording.values), recording.units() * recording.frames());
  for (const char* measure : {"sparseness", "correlation"}) analyse(measure, recording, {});
}

const std::string kTraces =
    " , C0, C1\nTime(s)/Cell Status, accepted, rejected\n0, 1.5, 2\n0.1, nan, 3\n0.2, 3, 4\n0.3, "
    "5, 8\n";

TEST(Fuzz, Traces) {
  fuzz("a.csv", kTraces,
       [](const auto& path) { analyse_all(path, {.dff = ReadOptions::Dff::running}); });
  fuzz("b.csv", "a title\na;b\n1,5;2\n3;4,25\n5;6\n",
       [](const auto& path) { analyse_all(path, {.rate = 10}); });
}

TEST(Fuzz, Events) {
  const auto traces = write_file("traces.csv", kTraces);
  fuzz("events.csv", "start,stop,\"a, b\"\n0,0.1,x\n0.2,0.3,\"y,z\"\n",
       [&](const auto& path) { analyse_all(traces, {.events = path}); });
}

TEST(Fuzz, EdgeLists) {
  const auto load = [](const std::filesystem::path& path) {
    const EdgeList edges = read_edge_list(path, {}, "");
    std::array<std::vector<u32>, 2> units;
    for (auto [own, end] : std::views::zip(units, edges.ends)) {
      own.resize(std::visit(std::ranges::size, end.identifiers));
      std::ranges::iota(own, 0);
    }
    ASSERT_EQ(arrange_edges(edges, units, false).rows, edges.file.rows);
  };
  fuzz("names.csv", "a title\n,Source,Target,Weight,Type\n0,I1L , I2L ,10,x\n1,\"I2L\",M1,2.5,\n",
       load);
  fuzz("ids.txt", "\"pre\" \"post\"\n\"1\" 720575940600000001 4\n\"2\" 7 720575940600000002\n",
       load);
}

TEST(Fuzz, SpikeLists) {
  const auto load = [](const std::filesystem::path& path) {
    arrange_spikes(read_spike_list(path, {}), 1, 9, 10, {path, "", ""});
    analyse_all(path, {.rate = 1e-3, .signal = Signal::spikes});
  };
  fuzz("a.dat", "# NEST\nsender\ttime_ms\n3\t50.000\n4\t7000000.5\n3\t9000000\n", load);
  fuzz("spikes.csv", "Time (s);unit;note\n0,5;1;a\n2000;2;\n4000;1;b\n", load);
}

// A ZIP archive with one member that is not compressed.
std::string write_archive(const std::string& name, const std::string& content) {
  const auto encode = [](size_t value, size_t byte_count) {
    return std::string(reinterpret_cast<const char*>(&value), byte_count);
  };
  const size_t checksum =
      crc32_z(0, reinterpret_cast<const Bytef*>(content.data()), content.size());
  const std::string fields = encode(20, 2) + encode(0, 8) + encode(checksum, 4) +
                             encode(content.size(), 4) + encode(content.size(), 4) +
                             encode(name.size(), 4);
  const std::string member = "PK\3\4" + fields + name + content;
  const std::string entry = "PK\1\2" + encode(20, 2) + fields + std::string(14, '\0') + name;
  return member + entry + "PK\5\6" + encode(0, 4) + encode(1, 2) + encode(1, 2) +
         encode(entry.size(), 4) + encode(member.size(), 4) + encode(0, 2);
}

TEST(Fuzz, Arrays) {
  const std::string header = "{'descr': '<i2', 'fortran_order': True, 'shape': (2L, 3L), }\n";
  const std::string array =
      "\x93NUMPY\x01\0"s + char(header.size()) + '\0' + header + "aabbccddeeff";
  fuzz("a.npz", write_archive("traces.npy", array),
       [](const auto& path) { analyse_all(path, {.rate = 10}); });
  fuzz("a.npy", array, [](const auto& path) {
    read_npy(path);
    analyse_all(path, {.rate = 10});
  });
  fuzz("a.idx", "\0\0\x0B\x02\0\0\0\x02\0\0\0\x03"s + "aabbccddeeff",
       [](const auto& path) { read_idx(path, kAllRows); });
}

}  // namespace
}  // namespace hebbly::testing

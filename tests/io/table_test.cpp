#include "engine/io/table.hpp"

#include <fmt/format.h>

#include "tests/support/harness.hpp"

namespace hebbly::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

Table csv(const std::string& text, std::optional<bool> header = {}) {
  return read_csv(write_file("table.csv", text), header);
}

TEST(Csv, ReadsAFileHoweverItWasSaved) {
  for (const char* text : {"1.5,-2,30\n4,0.25,6\n",
                           "1.5,-2,30\r\n4,0.25,6",
                           "1.5,-2,30\r4,0.25,6\r",
                           "\uFEFF1.5,-2,30\n4,0.25,6",
                           "1,5;-2;30\n4;0,25;6",
                           "1.5\t-2\t30\n4\t0.25\t6",
                           "1.5  -2 3e1\n 4 .25 +6",
                           "1.5, -2, 30\n4, 0.25, 6",
                           "\"1.5\",\"-2\",\"30\"\n\"4\",\"0.25\",\"6\"",
                           "\n1.5,-2,30\n\n4,0.25,6\n,,\n\n",
                           ",a,b,c\n0,1.5,-2,30\n1,4,0.25,6",
                           ",0,1,2\n0,1.5,-2,30\n1,4,0.25,6",
                           "Unnamed: 0,a,b,c\n0,1.5,-2,30\n1,4,0.25,6",
                           "\"\",\"a\",\"b\",\"c\"\n\"1\",1.5,-2,30\n\"2\",4,0.25,6",
                           "\"a\" \"b\" \"c\"\n\"1\" 1.5 -2 30\n\"2\" 4 0.25 6",
                           "1.5,-2,30,\n4,0.25,6,",
                           "Stimuli of day 3\n\na,b,c\n1.5,-2,30\n4,0.25,6",
                           "Session,3,\n1.5,-2,30\n4,0.25,6",
                           "sep=;\nA;B;C\n1.5;−2;30\n4;0.25;6",
                           "# saved by numpy\n1.5 -2 30\n4 0.25 6"}) {
    const Table table = csv(text);
    EXPECT_EQ(table.columns, 3) << text;
    EXPECT_THAT(table.values, ElementsAre(1.5, -2, 30, 4, 0.25, 6)) << text;
  }
}

TEST(Csv, NamesWhatIsWrongOrAmbiguous) {
  for (const auto& [text, cause] : std::vector<std::pair<std::string, std::string>>{
           {"1,2\n3,x\n", "line 2: column 2 holds \"x\""},
           {"x,2\n3,4\n", "line 1: column 1 holds \"x\""},
           {"1,2\n3\n", "line 2: the row has 1 values"},
           {"1,,3\n4,5,6", "line 1: column 2"},
           {"1,2\n3,nan", "line 2: column 2"},
           {"1,234;2\n3;4", "decimals or thousands"},
           {"1,5;2.5", "a comma and others a point"},
           {"0,1\n5,6", "data, or column numbers"},
           {",a,b\n7,5,6", "row numbers or data"},
           {"a,b\n1,5,6\n2,7,8", "row numbers or data"},
           {"v\n1.0\n\"\"\n3.0\n", "line 3: the line could be a row of missing values"},
           {"v\n1.0\n\"\"\n", "line 3: the line could be a row of missing values"},
           {"a,b\r\n1,2\r\n,\r\n5,6", "line 3: the line could be a row of missing values"},
           {"a,b\n,\n5,6", "line 2: the line could be a row of missing values"},
           {"a,b,c\n1,2,\n3,4,", "the row has 2 values, and the heading has 3"},
           {"0\n0.5\n2.5\n", "data, or column numbers"},
           {"O.5 1.5\n2.5 3.5\n", "line 1: column 1 holds \"O.5\""},
           {"NA,NA\n1,2", "line 1: column 1"},
           {"x\n1,5\n2,25", "decimal commas"},
           {"a,b\n", "no row of numbers"},
           {"", "no row of numbers"},
           {std::string("\xFF\xFE"
                        "1\0",
                        4),
            "UTF-8"}}) {
    EXPECT_THAT(get_error_message([&text = text] { csv(text); }),
                AllOf(HasSubstr("table.csv"), HasSubstr(cause)))
        << text;
  }
}

TEST(Csv, TheUserSettlesWhetherNumbersAreAHeader) {
  EXPECT_THAT(csv("0,1\n5,6", true).values, ElementsAre(5, 6));
  EXPECT_THAT(csv("0,1\n5,6", false).values, ElementsAre(0, 1, 5, 6));
}

TEST(Npy, RefusesADamagedFile) {
  const auto npy = [](const std::string& type, const std::string& shape, const std::string& data) {
    const std::string header =
        fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}), }}\n", type, shape);
    return get_error_message([&] {
      read_npy(write_file(
          "a.npy", std::string("\x93NUMPY\1\0", 8) + char(header.size()) + '\0' + header + data));
    });
  };
  EXPECT_THAT(npy("<f4", "2, 2", "12345678"), HasSubstr("cut short"));
  EXPECT_THAT(npy("<f4", "99999999999999, 99999999999999", "1234"), HasSubstr("cut short"));
  EXPECT_THAT(npy("<f4", "0, 2", ""), HasSubstr("empty"));
  EXPECT_THAT(npy("|O", "1,", "12345678"), HasSubstr("astype(float)"));
  EXPECT_THAT(npy("<f4", "1,", "\xFF\xFF\xFF\x7F"), HasSubstr("row 0, column 0: the value is nan"));
  EXPECT_THAT(get_error_message([] { read_npy(write_file("a.npy", "1,2,3")); }),
              HasSubstr("not a .npy file"));
}

class DataFiles : public OnEveryTarget {};
HEBBLY_ON_EVERY_TARGET(DataFiles);

TEST_P(DataFiles, GiveRowsScalarsAndWeights) {
  write_file("W.CSV", "1,2,4\n8,16,32");
  write_file("gains.txt", "500\n250");
  const Outcome outcome = simulate(model_of(R"json(
    "data": {"w": "W.CSV", "gains": {"file": "gains.txt", "unit": "ms"}},
    "populations": {"a": {"size": 3}, "b": {"size": 2, "state": {"delay": "gains"}}},
    "projections": {"W": {"from": "a", "to": "b", "weight": "w", "shared": true}},
    "protocol": [{"name": "run", "steps": 2}],
    "record": {"y": {"of": "gains[step] * W @ w[step] + b.delay"}})json"),
                                   options);
  EXPECT_THAT(outcome.result.read("y", {1, 0, 0}, {1, 2, 2}).values,
              ElementsAre(11, 84.25, 42.5, 336.25));
  EXPECT_EQ(outcome.result.text("units", "y/value"), "s");
}

}  // namespace
}  // namespace hebbly::testing

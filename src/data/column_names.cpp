#include "column_names.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "conditions.hpp"
#include "core/text.hpp"
#include "gemmcast/error.hpp"
#include "numbers.hpp"

namespace gemmcast {
namespace {

using Holds = UsualColumn::Holds;

enum class Quantity : std::uint8_t { time, power, frequency, size, bandwidth, rate };

struct Unit {
  Quantity quantity;
  double size;
  /// Separated by spaces. The first is how a column's name ends.
  std::string_view spellings;
};

// Makers count memory in binary units, whatever they write, and bandwidth in decimal ones.
constexpr auto kUnits = std::to_array<Unit>({
    {Quantity::time, 1e-3, "ms msec msecs millis millisecond milliseconds"},
    {Quantity::time, 1e-6, "us usec usecs µs μs micros microsecond microseconds"},
    {Quantity::time, 1e-9, "ns nsec nanos nanosecond nanoseconds"},
    {Quantity::bandwidth, 1, "gb_s gb/s gbps gb/sec"},
    {Quantity::bandwidth, 1000, "tb_s tb/s tbps"},
    {Quantity::bandwidth, 1.073741824, "gib_s gib/s"},
    {Quantity::time, 1, "s sec secs second seconds"},
    {Quantity::power, 1, "w watt watts"},
    {Quantity::power, 1e-3, "mw milliwatts"},
    {Quantity::power, 1e3, "kw kilowatts"},
    {Quantity::frequency, 1, "mhz"},
    {Quantity::frequency, 1e3, "ghz"},
    {Quantity::size, 0x1p30, "gb gib"},
    {Quantity::size, 0x1p20, "mib mb"},
    {Quantity::size, 0x1p10, "kib kb"},
    {Quantity::size, 1, "bytes"},
    {Quantity::rate, 1, "tflops tflop/s tflop_s tflops_s tflop_per_s tops"},
    {Quantity::rate, 1e-3, "gflops gflop/s gflop_s gflops_s gflop_per_s gops"},
    {Quantity::rate, 1e3, "pflops pflop/s"},
});

/// A heading means one of our columns when it has a word of each group, and besides those only
/// qualifiers, a statistic and a unit.
struct Meaning {
  std::string_view name;
  /// Groups between bars. A word with a question mark often means something else.
  std::string_view groups;
  std::string_view qualifiers{};
  Holds holds = Holds::anything;
  /// It may be a statistic of several runs, and its unit alone may stand for it.
  bool is_measured = false;
};

constexpr std::string_view kOfASize = "size dim dimension problem gemm matrix shape";

constexpr auto kMeanings = std::to_array<Meaning>({
    {"runtime_ms", "runtime time times timing latency lat duration dur elapsed",
     "run exec execution kernel gpu cuda device wall gemm matmul measured per call iter iteration",
     Holds::anything, true},
    {"power_w", "power pwr", "draw usage consumption gpu board measured", Holds::anything, true},
    {"tflops", "throughput perf performance speed",
     "achieved measured effective gemm matmul compute", Holds::anything, true},
    {"power_limit_w", "power pwr|limit cap", "gpu enforced set"},
    {"sm_clock_mhz", "clock? clocks? clk? freq? frequency?",
     "sm gpu core graphics gfx locked requested current", Holds::clocks},
    {"m", "m", kOfASize},
    {"n", "n", kOfASize},
    {"k", "k", kOfASize},
    {"size", "size? dim? dimension? shape? mnk? mxnxk? problem?", "matrix gemm square",
     Holds::shapes},
    {"batch", "batch batches batchcount batchsize nbatch b? bs? bsz?", "count size num n dim",
     Holds::counts},
    {"dtype", "dtype datatype precision type? prec? dt? format?",
     "data in input inputs a ab elem element operand", Holds::dtypes},
    {"layout", "layout layouts trans? transpose? transposes?", "ab", Holds::layouts},
    {"device", "device gpu", "name model"},
    {"kernel", "kernel", "name"},
    {"tile_m", "tile block cta threadblock tb|m", "size"},
    {"tile_n", "tile block cta threadblock tb|n", "size"},
    {"tile_k", "tile block cta threadblock tb|k", "size"},
    {"stages", "stages stage? nstages", "num n count pipeline", Holds::counts},
    {"split_k", "split splitk ksplit splits?", "k slices factor num", Holds::counts},
    {"p_warps", "warps nwarps", "num n count", Holds::counts},
    {"trans_a", "transa"},
    {"trans_a", "trans transpose|a"},
    {"trans_b", "transb"},
    {"trans_b", "trans transpose|b"},
    {"count", "calls ncalls call?", "count num n", Holds::counts},
    {"sm_count", "sm sms multiprocessors", "count num"},
    {"boost_mhz", "boost", "clock"},
    {"memory_gb", "memory vram"},
    {"memory_gb_s", "memory", "bandwidth"},
    {"l2_mib", "l2", "cache"},
    {"tdp_w", "tdp"},
    {"idle_w", "idle", "power"},
});

/// The most typical first. A maximum or a deviation is no measurement.
constexpr auto kStatistics =
    std::to_array<std::string_view>({"median med p50", "mean avg average ave", "min minimum best"});

bool is_among(std::string_view word, std::string_view list) {
  for (std::size_t at = list.find(word); !word.empty() && at != std::string_view::npos;
       at = list.find(word, at + 1)) {
    if ((at == 0 || list[at - 1] == ' ') &&
        (at + word.size() == list.size() || list[at + word.size()] == ' '))
      return true;
  }
  return false;
}

const Unit* unit_named(std::string_view word) {
  const auto* found = std::ranges::find_if(
      kUnits, [&](const Unit& unit) { return is_among(word, unit.spellings); });
  return found == kUnits.end() ? nullptr : found;
}

/// Takes the longest unit off the end of a name such as `memory_gb_s`.
const Unit* take_name_unit(std::string_view& name) {
  for (std::size_t at = name.find('_'); at != std::string_view::npos; at = name.find('_', at + 1)) {
    const Unit* unit = unit_named(name.substr(at + 1));
    if (unit == nullptr) continue;
    name = name.substr(0, at);
    if (name.ends_with("_in")) name.remove_suffix(3);
    return unit;
  }
  return nullptr;
}

/// `Time (us)` and `timeUs` both give `time_us`.
std::string in_words(std::string_view heading) {
  std::string words;
  for (std::size_t at = 0; at < heading.size(); ++at) {
    const auto letter = static_cast<unsigned char>(heading[at]);
    const bool is_break = letter < 0x80 && std::isalnum(letter) == 0;
    const bool starts_word = at > 1 && std::isupper(letter) != 0 &&
                             std::islower(static_cast<unsigned char>(heading[at - 1])) != 0 &&
                             std::islower(static_cast<unsigned char>(heading[at - 2])) != 0;
    if ((is_break || starts_word) && !words.empty() && !words.ends_with('_')) words += '_';
    if (!is_break) words += heading[at];
  }
  if (words.ends_with('_')) words.pop_back();
  return to_lower(words);
}

/// Empty where the words do not have that meaning.
std::optional<UsualColumn> read_as(const Meaning& meaning,
                                   const std::vector<std::string_view>& words, const Unit* given) {
  std::string_view stem = meaning.name;
  const Unit* own = stem == "tflops" ? unit_named(stem) : take_name_unit(stem);
  if (given != nullptr && (own == nullptr || own->quantity != given->quantity)) return std::nullopt;
  const std::vector<std::string_view> groups = split(meaning.groups, '|');
  UsualColumn usual{std::string(meaning.name), given != nullptr ? given->size / own->size : 1, "",
                    0, meaning.holds};
  std::vector<bool> is_plain(groups.size()), is_found(groups.size());
  for (const std::string_view word : words) {
    const auto group = std::ranges::find_if(groups, [&](std::string_view one) {
      return is_among(word, one) || is_among(std::string(word) + '?', one);
    });
    const auto* statistic = std::ranges::find_if(
        kStatistics, [&](std::string_view one) { return is_among(word, one); });
    if (group != groups.end()) {
      const auto at = static_cast<std::size_t>(group - groups.begin());
      is_found[at] = true;
      is_plain[at] = is_plain[at] || is_among(word, *group);
    } else if (meaning.is_measured && statistic != kStatistics.end()) {
      usual.distance = 1 + static_cast<int>(statistic - kStatistics.begin());
    } else if (!is_among(word, meaning.qualifiers) || (word == "n" && word != words.front())) {
      // In front, n means a number; behind, it is an axis.
      return std::nullopt;
    }
  }
  const bool is_named = std::ranges::count(is_found, false) == 0;
  if (!is_named && (given == nullptr || !(meaning.is_measured || meaning.holds == Holds::clocks)))
    return std::nullopt;
  // Without a unit, a rate could be of anything.
  if (given == nullptr && own != nullptr && own->quantity == Quantity::rate) return std::nullopt;
  usual.is_guess = std::ranges::count(is_plain, false) > 0 && meaning.holds != Holds::anything;
  if (!is_named || usual.is_guess) usual.distance += 10;
  if (given == nullptr && own != nullptr && own->quantity != Quantity::power &&
      meaning.holds != Holds::clocks)
    usual.doubt =
        "it gives no unit: name the column " + usual.name + ", or add the unit in brackets";
  return usual;
}

bool throws(const auto& work) {
  try {
    work();
    return false;
  } catch (const InputError&) {
    return true;
  }
}

}  // namespace

std::string plain_column_name(std::string_view heading) {
  std::string name = to_lower(trim(heading));
  std::replace_if(
      name.begin(), name.end(), [](char letter) { return letter == ' ' || letter == '-'; }, '_');
  return name;
}

UsualColumn usual_column(std::string_view heading) {
  if (heading.size() > 64) return {plain_column_name(heading)};
  const std::string words = in_words(trim(heading));
  if (std::ranges::count(kMeanings, words, &Meaning::name) > 0 && words != "size") return {words};
  // A letter alone is more often a size than a unit.
  const Unit* given = words.size() > 1 ? unit_named(words) : nullptr;
  std::string_view stem = given != nullptr ? std::string_view() : words;
  if (given == nullptr) given = take_name_unit(stem);
  std::vector<std::string_view> parts = split(stem, '_');
  std::erase(parts, "");
  // As in ms_mean.
  for (std::size_t at = 0; given == nullptr && at < parts.size(); ++at) {
    if (parts[at].size() > 1 && (given = unit_named(parts[at])) != nullptr)
      parts.erase(parts.begin() + static_cast<std::ptrdiff_t>(at));
  }
  for (const Meaning& meaning : kMeanings) {
    if (auto usual = read_as(meaning, parts, given)) return *std::move(usual);
  }
  // `FP16 (TFLOPS)` needs no other name, only its brackets gone.
  return {given != nullptr && !words.starts_with("x_") && !words.starts_with("p_")
              ? words
              : plain_column_name(heading)};
}

bool UsualColumn::could_hold(std::string_view cell) const {
  const double factor = take_unit(cell, name).value_or(scale);
  const double number =
      factor *
      parse_number(
          plain_digits(cell, ';', holds != Holds::clocks || scale == 1).value_or(std::string(cell)))
          .value_or(-1);
  const bool is_count = number >= (is_guess ? 1 : 0) && number == std::floor(number);
  switch (holds) {
    case Holds::counts: return is_count;
    case Holds::clocks: return number >= 100 && number <= 6000;
    case Holds::shapes: return is_count || !throws([&] { parse_shape(cell); });
    case Holds::dtypes: return !throws([&] { parse_dtype(cell); });
    case Holds::layouts: return !throws([&] { parse_layout(cell); });
    default: return true;
  }
}

bool is_known_column(std::string_view name) {
  return name.empty() || name.starts_with("x_") || name.starts_with("p_") ||
         name.starts_with("pred_") ||
         is_among(
             name,
             "source device device_spec dtype kernel regime batch m n k size layout c_layout "
             "trans_a trans_b tile_m tile_n tile_k stages split_k "
             "alpha beta runtime_ms power_w sm_clock_mhz power_limit_w count basis power_basis") ||
         std::ranges::count(conditions(), name, &Condition::column) > 0;
}

std::optional<double> take_unit(std::string_view& cell, std::string_view column_name) {
  const Unit* own = take_name_unit(column_name);
  const std::size_t last_digit = cell.find_last_of("0123456789");
  if (own == nullptr || last_digit == std::string_view::npos) return std::nullopt;
  const Unit* given = unit_named(to_lower(trim(cell.substr(last_digit + 1))));
  if (given == nullptr || given->quantity != own->quantity) return std::nullopt;
  cell = cell.substr(0, last_digit + 1);
  return given->size / own->size;
}

}  // namespace gemmcast

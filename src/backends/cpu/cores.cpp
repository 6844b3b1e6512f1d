#include "cores.hpp"

#include <fmt/format.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <ctime>
#include <fstream>
#include <set>

#include "core/text.hpp"
#include "measure/system_files.hpp"

namespace gemmcast::cpu {
namespace {

using measure::first_line;
using measure::number_in;

/// This process's control group (version 2), then its parents.
std::vector<std::filesystem::path> control_groups() {
  const std::filesystem::path root = "/sys/fs/cgroup";
  std::vector<std::filesystem::path> groups{root};
  std::ifstream file("/proc/self/cgroup");
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with("0::/")) continue;
    for (const auto& name : std::filesystem::path(line.substr(4)))
      groups.push_back(groups.back() / name);
  }
  return groups;
}

std::string core_of(int cpu) {
  const std::string siblings =
      first_line(fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu));
  return siblings.empty() ? std::to_string(cpu) : siblings;
}

}  // namespace

std::vector<int> allowed_cpus() {
  std::vector<int> cpus;
  cpu_set_t allowed;
  const bool is_known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  for (int cpu = 0; cpu < (is_known ? CPU_SETSIZE : sysconf(_SC_NPROCESSORS_ONLN)); ++cpu) {
    if (!is_known || CPU_ISSET(cpu, &allowed)) cpus.push_back(cpu);
  }
  return cpus;
}

std::vector<int> cpus_by_core() {
  std::vector<int> cpus = allowed_cpus();
  std::rotate(cpus.begin(), std::lower_bound(cpus.begin(), cpus.end(), sched_getcpu()), cpus.end());
  std::set<std::string> cores;
  std::vector<int> firsts;
  std::vector<int> others;
  for (const int cpu : cpus) (cores.insert(core_of(cpu)).second ? firsts : others).push_back(cpu);
  firsts.insert(firsts.end(), others.begin(), others.end());
  return firsts;
}

int usable_cores() {
  std::set<std::string> cores;
  for (const int cpu : allowed_cpus()) cores.insert(core_of(cpu));
  auto count = static_cast<double>(cores.size());
  for (const auto& group : control_groups()) {
    const std::string line = first_line(group / "cpu.max");
    const auto quota = parse_number(split(line, ' ').front());
    const auto period = parse_number(split(line, ' ').back());
    if (quota && period > 0) count = std::min(count, std::floor(*quota / *period));
  }
  return std::max(1, static_cast<int>(count));
}

double available_memory_bytes() {
  const std::string text = measure::field_in("/proc/meminfo", "MemAvailable");
  const std::optional<double> kib = parse_number(split(text, ' ').front());
  double bytes =
      kib ? *kib * 1024 : static_cast<double>(sysconf(_SC_AVPHYS_PAGES) * sysconf(_SC_PAGESIZE));
  for (const auto& group : control_groups()) {
    // What the group uses is mostly page cache, which gives way.
    bytes = std::min(bytes, number_in(group / "memory.max").value_or(bytes));
  }
  return std::min(bytes, number_in("/sys/fs/cgroup/memory/memory.limit_in_bytes").value_or(bytes));
}

CompanyWatch::CompanyWatch() : m_others_at_start_s(others_s()) {}

std::optional<double> CompanyWatch::others_s() const {
  // The process's clock first: reading it brings the kernel's accounts up to date.
  timespec own{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &own);
  std::ifstream file("/proc/stat");
  double busy_ticks = 0;
  for (std::string line; std::getline(file, line) && line.starts_with("cpu");) {
    const std::vector<std::string_view> words = split(line, ' ');
    const std::optional<double> cpu = parse_number(words.front().substr(3));
    if (!cpu || words.size() < 9 || !std::binary_search(m_cpus.begin(), m_cpus.end(), *cpu))
      continue;
    // User, nice, system, and what the hypervisor stole.
    for (const std::size_t column : {1U, 2U, 3U, 8U})
      busy_ticks += parse_number(words[column]).value_or(0);
  }
  if (busy_ticks == 0) return std::nullopt;
  return busy_ticks / static_cast<double>(sysconf(_SC_CLK_TCK)) - static_cast<double>(own.tv_sec) -
         1e-9 * static_cast<double>(own.tv_nsec);
}

measure::Company CompanyWatch::company(int own_threads) const {
  const std::optional<double> now_s = others_s();
  if (!now_s || !m_others_at_start_s) return measure::Company::unknown;
  // The accounts move in ticks of 10 ms, so less than two of those may be rounding.
  const double others_cpus =
      (*now_s - *m_others_at_start_s - 0.02) /
      std::chrono::duration<double>(std::chrono::steady_clock::now() - m_start).count();
  const double spare_cpus = std::max(0.0, static_cast<double>(m_cpus.size()) - own_threads);
  constexpr double kNoticedCpus = 0.2;
  if (others_cpus > spare_cpus + kNoticedCpus) return measure::Company::contended;
  return others_cpus > kNoticedCpus ? measure::Company::shared : measure::Company::alone;
}

}  // namespace gemmcast::cpu

#include "emu/budgets.h"

#include <algorithm>
#include <cmath>

namespace emu {
namespace {

using std::to_string;

constexpr int kStreamBytesPerCycle = 4;
constexpr int kPlioColumns = 39, kGmioPorts = 32;
// The meter sees a kernel's arrays; this is set aside for its frames and spilled registers.
constexpr int kStackReserveBytes = 768;

bool check_placement(const Netlist& netlist, Budgets& budgets) {
  const std::size_t before = budgets.violations.size();
  for (const Kernel& kernel : netlist.kernels) {
    if (!kernel.tile)
      budgets.violations.push_back("placement: " + kernel.name + " has no location");
    else if (!on_array(*kernel.tile))
      budgets.violations.push_back("placement: " + kernel.name + " is off the array at " +
                                   text(*kernel.tile));
  }
  return budgets.violations.size() == before;
}

void check_kernels(const Netlist& netlist, const Usages& usages, Budgets& budgets) {
  std::map<Tile, double> ratios;
  for (const Kernel& kernel : netlist.kernels) {
    if (kernel.source.empty() || kernel.ratio <= 0)
      budgets.violations.push_back("kernel: " + kernel.name + " needs a source and a ratio");
    ratios[*kernel.tile] += kernel.ratio;
    const Cost& cost = usages.at(&kernel).cost;
    for (const std::string& flaw : cost.flaws)
      budgets.violations.push_back("pipelining: in " + kernel.name + ", " + flaw);
    const int stack_bytes = cost.stack_bytes + kStackReserveBytes;
    if (stack_bytes > kernel.stack_bytes)
      budgets.violations.push_back("stack: " + kernel.name + " needs " + to_string(stack_bytes) +
                                   " bytes and declares " + to_string(kernel.stack_bytes));
  }
  for (const auto& [tile, ratio] : ratios)
    if (ratio > 1)
      budgets.violations.push_back("placement: the ratios on tile " + text(tile) + " exceed 1");
}

void check_ports(const Netlist& netlist, Budgets& budgets) {
  const auto check = [&](Port::Kind kind, bool input, int most, const std::string& what) {
    const auto count = std::ranges::count_if(
        netlist.ports, [&](const Port& port) { return port.kind == kind && port.input == input; });
    if (count > most)
      budgets.violations.push_back("ports: " + to_string(count) + " " + what + ", of " +
                                   to_string(most));
  };
  check(Port::Kind::plio, true, kPlioColumns * 8, "PLIO inputs");
  check(Port::Kind::plio, false, kPlioColumns * 6, "PLIO outputs");
  check(Port::Kind::gmio, true, kGmioPorts, "GMIO inputs");
  check(Port::Kind::gmio, false, kGmioPorts, "GMIO outputs");
}

int kernel_cycles(const Kernel& kernel, const Usages& usages, const Targets& targets) {
  const Cost& cost = usages.at(&kernel).cost;
  return std::max<int>(cost.floor_cycles(), std::lround(cost.cycles * targets.pace));
}

// Cycles that a link's stream takes for one iteration; 0 where memory is shared.
int transfer_cycles(const Link& link, const Usages& usages, const Budgets& budgets) {
  if (link.is_parameter()) return 0;
  double bytes_per_cycle = kStreamBytesPerCycle;
  if (link.from->kernel && link.to->kernel) {
    if (std::ranges::count(budgets.dma_links, link.to, &Link::to) == 0) return 0;
  } else {
    const Port& outside = link.from->kernel ? *link.to : *link.from;
    bytes_per_cycle = std::min(bytes_per_cycle, outside.bytes_per_s / kClockHz);
  }
  const Port& port = link.kernel_side();
  const int buffers = usages.at(port.kernel).buffers.at(&port);
  return static_cast<int>(std::ceil(buffers * link.bytes() / bytes_per_cycle));
}

void check_rates(const Netlist& netlist, const Usages& usages, const Targets& targets,
                 Budgets& budgets) {
  const auto limit = [&](const char* budget, const std::string& name, int cycles) {
    if (cycles > budgets.interval_cycles) {
      budgets.interval_cycles = cycles;
      budgets.bottleneck = name;
    }
    if (targets.interval_cycles && cycles > targets.interval_cycles)
      budgets.violations.push_back(budget + name + " takes " + to_string(cycles) + " cycles, of " +
                                   to_string(targets.interval_cycles));
  };
  std::map<Tile, std::string> names;
  for (const Kernel& kernel : netlist.kernels) {
    budgets.tile_cycles[*kernel.tile] += kernel_cycles(kernel, usages, targets);
    std::string& name = names[*kernel.tile];
    name += (name.empty() ? "" : " + ") + kernel.name;
  }
  for (const auto& [tile, cycles] : budgets.tile_cycles) limit("cycles: ", names[tile], cycles);
  for (const Link& link : netlist.links())
    limit("stream rate: ", link.from->name + " to " + link.to->name,
          transfer_cycles(link, usages, budgets));
}

// The longest path through an empty pipeline.
int latency_cycles(const Netlist& netlist, const Usages& usages, const Targets& targets,
                   const Budgets& budgets) {
  const std::vector<Link> links = netlist.links();
  std::map<const Kernel*, int> start;  // the null kernel is the outside, where outputs arrive
  for (std::size_t pass = 0; pass <= netlist.kernels.size(); ++pass) {
    for (const Link& link : links) {
      const Kernel* from = link.from->kernel;
      const int sent = from ? start[from] + kernel_cycles(*from, usages, targets) : 0;
      int& arrival = start[link.to->kernel];
      arrival = std::max(arrival, sent + transfer_cycles(link, usages, budgets));
    }
  }
  return start[nullptr];
}

}  // namespace

Budgets check_budgets(const Netlist& netlist, const Usages& usages, const Targets& targets) {
  Budgets budgets;
  check_ports(netlist, budgets);
  if (!check_placement(netlist, budgets)) return budgets;
  check_kernels(netlist, usages, budgets);
  allocate_memory(netlist, budgets);
  if (std::ssize(budgets.modules) > targets.tiles)
    budgets.violations.push_back("tiles: " + to_string(budgets.modules.size()) + " used, of " +
                                 to_string(targets.tiles));
  check_rates(netlist, usages, targets, budgets);
  budgets.latency_cycles = latency_cycles(netlist, usages, targets, budgets);
  return budgets;
}

}  // namespace emu

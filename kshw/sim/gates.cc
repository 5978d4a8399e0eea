// An event-driven simulator of a lookup table netlist, for driver.cc. It suits a chip that is
// idle in 90% of its cycles. kshw.flow.simulation.gates writes design.cc.
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <utility>
#include <vector>

// Gates, memory read ports and registers are all table lookups indexed by `inputs`.
struct Node {
  uint32_t table, first_net;
  uint64_t inputs = 0, value = 0;
};
struct Wire { uint32_t node, bit; };
// The inputs of `node` are an enable for each bit, the data and the address.
struct WritePort { uint32_t node, width, table, read_port; };

#include "design.cc"

class Netlist {
  std::vector<Node> nodes{std::begin(NODES), std::end(NODES)};
  std::vector<uint16_t> tables{std::begin(TABLES), std::end(TABLES)};
  std::vector<std::pair<size_t, uint64_t>> next;
  uint64_t dirty[std::size(NODES) / 64 + 1] = {};

  void mark_dirty(size_t node) { dirty[node / 64] |= uint64_t{1} << node % 64; }

  // Visits nodes in index order, which is topological order.
  template <class Action> void visit_dirty(size_t first, size_t end, Action action) {
    for (size_t word = first / 64; word < end / 64; word++)
      while (uint64_t flags = dirty[word]) {
        dirty[word] = flags & flags - 1;
        size_t node = 64 * word + __builtin_ctzll(flags);
        action(node, tables[nodes[node].table + nodes[node].inputs]);
      }
  }

 public:
  Netlist() {
    for (size_t node = 0; node < REGISTERS_END; node++) mark_dirty(node);
    for (auto [node, value] : INITIAL_VALUES) drive(node, value);
  }

  uint64_t read(size_t node) const { return nodes[node].inputs; }

  void drive(size_t node, uint64_t value) {
    uint64_t changes = std::exchange(nodes[node].value, value) ^ value;
    for (; changes; changes &= changes - 1) {
      size_t net = nodes[node].first_net + __builtin_ctzll(changes);
      for (size_t wire = FIRST_WIRES[net]; wire < FIRST_WIRES[net + 1]; wire++) {
        nodes[WIRES[wire].node].inputs ^= uint64_t{1} << WIRES[wire].bit;
        mark_dirty(WIRES[wire].node);
      }
    }
  }

  void settle() {
    visit_dirty(0, GATES_END, [&](size_t node, uint64_t value) { drive(node, value); });
  }

  void commit() {
    next.clear();
    visit_dirty(GATES_END, REGISTERS_END, [&](size_t node, uint64_t value) {
      next.emplace_back(node, value);
    });
    for (const WritePort &port : WRITE_PORTS) {
      uint64_t inputs = read(port.node), enables = inputs & (1 << port.width) - 1;
      if (!enables) continue;
      uint16_t &word = tables[port.table + (inputs >> 2 * port.width)];
      word ^= (word ^ inputs >> port.width) & enables;
      mark_dirty(port.read_port);
    }
    for (auto [node, value] : next) drive(node, value);
  }
};

// The same port interface as CXXRTL's.
struct Port {
  Netlist &netlist;
  size_t node, width;
  void set(uint64_t value) { netlist.drive(node, value & ~uint64_t{0} >> 64 - width); }
  template <class Result> Result get() const { return netlist.read(node); }
};

struct Top : Netlist { PORTS };

#include "driver.cc"

// Adapts a CXXRTL-generated design to driver.cc.
#include <cxxrtl/cxxrtl.h>

// These shadow CXXRTL's own types, which spend most of a cycle on branches and on queueing
// writes with an empty mask.
namespace cxxrtl_design {
template <size_t Bits> struct wire : cxxrtl::wire<Bits> {
  using cxxrtl::wire<Bits>::wire;
  template <class Observer> CXXRTL_ALWAYS_INLINE bool commit(Observer &) {
    bool changed = this->curr != this->next;
    this->curr = this->next;
    return changed;
  }
};

template <size_t Bits> struct memory : cxxrtl::memory<Bits> {
  using cxxrtl::memory<Bits>::memory;
  using Word = cxxrtl::value<Bits>;
  CXXRTL_ALWAYS_INLINE void update(size_t index, const Word &word, const Word &mask, int port) {
    if (!mask.is_zero()) this->write_queue.push_back({index, word, mask, port});
  }
};
}  // namespace cxxrtl_design

#include "design.cc"

struct Top : cxxrtl_design::p_top {
  // Without combinational feedback, one evaluation settles the design and applies the clock edge.
  bool converges_in_one_pass = eval();

  Top() { step(); }

  void settle() {
    if (!converges_in_one_pass) {
      p_clk.set(false);
      step();
    }
    prev_p_clk.set(false);
    p_clk.set(true);
    eval();
  }
};

#include "driver.cc"

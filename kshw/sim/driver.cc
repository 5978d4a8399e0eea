// Clocks a `Top` between an input and an output queue, for kshw.flow.simulation.simulator.
// With HARNESS defined, the design is harness.v, which has an audio queue and no output stalls.
// Its third queue is never consumed: it holds the contents of the flash.
#include <algorithm>
#include <deque>
#include <vector>

struct Simulation {
  Top top;
  std::deque<uint64_t> queues[3];
  std::vector<uint64_t> outputs;

  void run_cycle() {
    auto &inputs = queues[0];
    top.p_i____valid.set(!inputs.empty());
    if (!inputs.empty()) top.p_i____payload.set(inputs.front());
#ifdef HARNESS
    auto &audio = queues[1];
    top.p_audio____payload.set(audio.empty() ? 0 : audio.front());
    size_t address = top.p_flash____address.get<uint32_t>();
    top.p_flash____data.set(address < queues[2].size() ? queues[2][address] : 0xff);
#endif
    top.settle();
    // Until the commit, the ports hold their values from before the clock edge.
    if (!inputs.empty() && top.p_i____ready.get<bool>()) inputs.pop_front();
    if (top.p_o____valid.get<bool>()) outputs.push_back(top.p_o____payload.get<uint64_t>());
#ifdef HARNESS
    if (!audio.empty() && top.p_audio____ready.get<bool>()) audio.pop_front();
#endif
    top.commit();
  }
};

#pragma GCC visibility push(default)
extern "C" {
Simulation *create_simulation() {
  auto *simulation = new Simulation;
#ifndef HARNESS
  simulation->top.p_o____ready.set(true);
  simulation->top.p_rst.set(true);
  simulation->run_cycle();
  simulation->top.p_rst.set(false);
#endif
  return simulation;
}

void destroy_simulation(Simulation *simulation) { delete simulation; }

// Returns the length of the queue.
size_t enqueue_inputs(Simulation *simulation, size_t queue, const uint64_t *items, size_t count) {
  auto &target = simulation->queues[queue];
  target.insert(target.end(), items, items + count);
  return target.size();
}

// Stops early once queue 0 is empty and there are `min_outputs` outputs. Returns their number.
size_t run_cycles(Simulation *simulation, size_t cycle_count, size_t min_outputs) {
  while (cycle_count-- &&
         (simulation->outputs.size() < min_outputs || !simulation->queues[0].empty()))
    simulation->run_cycle();
  return simulation->outputs.size();
}

void take_outputs(Simulation *simulation, uint64_t *items) {
  std::copy(simulation->outputs.begin(), simulation->outputs.end(), items);
  simulation->outputs.clear();
}

#ifdef HARNESS
unsigned get_fault_flags(Simulation *simulation) {
  return simulation->top.p_fault__flags.get<unsigned>();
}
unsigned get_leds(Simulation *simulation) { return simulation->top.p_leds.get<unsigned>(); }
#else
unsigned get_fault_flags(Simulation *) { return 0; }
unsigned get_leds(Simulation *) { return 0; }
#endif
}
#pragma GCC visibility pop

// Behavioral model of a W25Q SPI flash in mode 0, sampled on the chip's system clock.
//
// It starts as an iCE40 leaves it: entering deep power-down, in which it ignores every command but
// 0xAB. For 3 us after 0xAB or 0xB9 it ignores all of them. An ignored or unknown command, or one
// that does not end on its eighth bit, sets `protocol_error`. CIPO changes one cycle after SCK
// falls, and is noise unless a read is in progress. The testbench answers `address` on `data`.
module flash #(parameter CLOCK_HZ = 12_000_000) (
  input clk, input cs_n, input sck, input copi, output reg cipo = 0,
  output reg [23:0] address = 0, input [7:0] data,
  output reg protocol_error = 0
);
  localparam READ = 8'h03, RELEASE_POWER_DOWN = 8'hab, POWER_DOWN = 8'hb9;
  localparam TRANSITION_CYCLES = (CLOCK_HZ / 1000 * 3 + 999) / 1000;

  reg last_sck = 0, last_cs_n = 1, powered_down = 1, too_early = 0;
  reg [15:0] transition_timer = TRANSITION_CYCLES, noise = 1;
  reg [7:0] command = 0;
  reg [5:0] header_bits = 0;  // Saturates at 32, after the command and the address.
  reg [2:0] data_bit = 0;

  wire is_read = command == READ && !powered_down && !too_early;
  wire is_power_command = command == RELEASE_POWER_DOWN || command == POWER_DOWN && !powered_down;

  always @(posedge clk) begin
    {last_sck, last_cs_n} <= {sck, cs_n};
    if (transition_timer != 0) transition_timer <= transition_timer - 1;
    if (cs_n) begin
      {header_bits, data_bit, too_early} <= {9'd0, transition_timer > 1};
      if (!last_cs_n && header_bits != 0) begin
        if (is_power_command && header_bits == 8 && !too_early)
          {powered_down, transition_timer} <= {command == POWER_DOWN, TRANSITION_CYCLES[15:0]};
        else if (!(is_read && header_bits == 32)) protocol_error <= 1;
      end
    end else if (sck && !last_sck) begin
      if (header_bits < 8) command <= {command[6:0], copi};
      else if (header_bits < 32) address <= {address[22:0], copi};
      else {address, data_bit} <= {address, data_bit} + 1;
      if (header_bits < 32) header_bits <= header_bits + 1;
    end else if (!sck && last_sck) begin
      noise <= {noise[14:0], ^(noise & 16'hb400)};
      cipo <= is_read && header_bits == 32 ? data[~data_bit] : noise[0];
    end
  end
endmodule

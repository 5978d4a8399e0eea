// The UP5K's single-port RAM for two-state simulation, without the sleep modes.
// Yosys's own model starts as X, which becomes 0 with two states. This one starts pseudo-random,
// so that reading an uninitialized word produces mismatches, as on a real chip.
module SB_SPRAM256KA (
  input [13:0] ADDRESS, input [15:0] DATAIN, input [3:0] MASKWREN,
  input WREN, CHIPSELECT, CLOCK, STANDBY, SLEEP, POWEROFF,
  output reg [15:0] DATAOUT
);
  reg [15:0] scrambled [0:16383];
  wire [15:0] pattern = ADDRESS * 16'd40503 + 16'd21845;
  wire [15:0] word = DATAIN ^ pattern;
  wire selected = CHIPSELECT && POWEROFF && !SLEEP && !STANDBY;
  integer nibble;

  always @(posedge CLOCK)
    if (selected) begin
      DATAOUT <= WREN ? pattern : scrambled[ADDRESS] ^ pattern;
      for (nibble = 0; nibble < 4; nibble = nibble + 1)
        if (WREN && MASKWREN[nibble]) scrambled[ADDRESS][4 * nibble +: 4] <= word[4 * nibble +: 4];
    end
endmodule

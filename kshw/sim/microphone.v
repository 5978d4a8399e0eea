// Behavioral model of an INMP441 on the left channel, sampled on the chip's system clock.
//
// A word is 24 bits, MSB first, and starts one SCK after WS falls. SD changes one cycle after SCK
// falls. Wherever SD is unspecified (during start-up, below the 16 bits of `sample` and outside the
// word) it carries noise, so that a receiver which samples it there produces mismatches.
module microphone #(parameter CLOCK_HZ = 12_000_000, STARTUP_FRAMES = 4096) (
  input clk, input sck, input ws, output reg sd = 0,
  input [15:0] sample, output taken,
  output reg timing_error = 0  // SCK outside 0.5 to 3.2 MHz, or a word that is not 32 SCK long
);
  reg last_sck = 0, last_ws = 1, started = 0;
  reg [15:0] period = 0, noise = 1;
  reg [31:0] frame_count = 0;
  reg [5:0] slot = 0;
  reg [15:0] word = 0;

  wire sck_rising = sck && !last_sck, sck_falling = !sck && last_sck;
  wire frame_starts = sck_rising && last_ws && !ws;
  assign taken = frame_starts && frame_count == STARTUP_FRAMES;

  always @(posedge clk) begin
    last_sck <= sck;
    period <= period + 1;
    if (sck_rising) begin
      {started, last_ws, period, slot} <= {1'b1, ws, 16'd1, ws == last_ws ? slot + 6'd1 : 6'd0};
      if (started && (period < (CLOCK_HZ + 3_199_999) / 3_200_000 || period > CLOCK_HZ / 500_000))
        timing_error <= 1;
      if (started && (ws != last_ws) != (slot == 31)) timing_error <= 1;
      if (taken) word <= sample;
      else if (frame_starts) frame_count <= frame_count + 1;
    end
    if (sck_falling) begin
      noise <= {noise[14:0], ^(noise & 16'hb400)};
      {sd, word} <= {word, noise[0]};
    end
  end
endmodule

// Test harness for the chip `kshw`: an I2S microphone model and a host UART (8N1).
// `audio` feeds the microphone, `i` carries the bytes to the chip, and `o` the bytes from it.
// With HAS_FLASH defined, the chip also has an SPI flash, whose contents the testbench supplies.
module harness #(parameter CLOCK_HZ = 12_000_000, STARTUP_FRAMES = 4096, CLOCKS_PER_BIT = 4) (
  input clk,
  input [15:0] audio__payload, output audio__ready,
  input [7:0] i__payload, input i__valid, output i__ready,
  output reg [7:0] o__payload = 0, output reg o__valid = 0,
  output [1:0] leds,  // bit 1: the green LED's pin; bit 0: the red LED's pin
  output [23:0] flash__address, input [7:0] flash__data,
  output [2:0] fault_flags  // bit 0: microphone timing; bit 1: UART framing; bit 2: flash protocol
);
  wire sck, ws, sd, rx, tx;
`ifdef HAS_FLASH
  wire flash_cs_n, flash_clk, flash_copi, flash_cipo;
  flash #(.CLOCK_HZ(CLOCK_HZ)) flash (
    .clk(clk), .cs_n(flash_cs_n), .sck(flash_clk), .copi(flash_copi), .cipo(flash_cipo),
    .address(flash__address), .data(flash__data), .protocol_error(fault_flags[2])
  );
`else
  assign {flash__address, fault_flags[2]} = 0;
`endif
  kshw chip (
`ifdef HAS_FLASH
    .flash_cs_n(flash_cs_n), .flash_clk(flash_clk), .flash_copi(flash_copi), .flash_cipo(flash_cipo),
`endif
    .clk(clk), .mic_clock(sck), .mic_select(ws), .mic_data(sd), .rx(rx), .tx(tx),
    .green(leds[1]), .red(leds[0])
  );
  microphone #(.CLOCK_HZ(CLOCK_HZ), .STARTUP_FRAMES(STARTUP_FRAMES)) microphone (
    .clk(clk), .sck(sck), .ws(ws), .sd(sd),
    .sample(audio__payload), .taken(audio__ready), .timing_error(fault_flags[0])
  );

  // Bytes are sent back to back. A sentinel 1 above the stop bit also holds the idle line high.
  reg [10:0] send_shifter = 1;
  reg [15:0] send_timer = 0;
  assign rx = send_shifter[0];
  assign i__ready = send_timer == 0 && send_shifter[10:2] == 0;
  always @(posedge clk)
    if (send_timer != 0) send_timer <= send_timer - 1;
    else if (i__valid || !i__ready) begin
      send_shifter <= i__ready ? {2'b11, i__payload, 1'b0} : send_shifter >> 1;
      send_timer <= CLOCKS_PER_BIT - 1;
    end

  // Each bit is sampled at its center.
  reg last_tx = 0, framing_error = 0;
  reg [3:0] bits_left = 0;
  reg [15:0] receive_timer = 0;
  assign fault_flags[1] = framing_error;
  always @(posedge clk) begin
    last_tx <= tx;
    o__valid <= 0;
    if (bits_left == 0) begin
      if (last_tx && !tx) begin
        bits_left <= 9;
        receive_timer <= CLOCKS_PER_BIT * 3 / 2 - 1;
      end
    end else if (receive_timer != 0) receive_timer <= receive_timer - 1;
    else begin
      bits_left <= bits_left - 1;
      receive_timer <= CLOCKS_PER_BIT - 1;
      if (bits_left > 1) o__payload <= {tx, o__payload[7:1]};
      else if (tx) o__valid <= 1;
      else framing_error <= 1;
    end
  end
endmodule

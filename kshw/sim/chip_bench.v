// Clocks harness.v for chip_bench.py, so that Python runs only on samples and bytes.
module chip_bench #(parameter CLOCK_HZ = 12_000_000, STARTUP_FRAMES = 4096, CLOCKS_PER_BIT = 4);
  reg clk = 0;
  always #1 clk = !clk;

  // Driven by Python.
  reg [15:0] sample = 0;
  reg [7:0] i_payload = 0;
  reg i_valid = 0;

  wire sample_ready, i_ready, o_valid;
  wire [7:0] o_payload;
  wire [2:0] fault_flags;
  harness #(
    .CLOCK_HZ(CLOCK_HZ), .STARTUP_FRAMES(STARTUP_FRAMES), .CLOCKS_PER_BIT(CLOCKS_PER_BIT)
  ) harness (
    .clk(clk), .audio__payload(sample), .audio__ready(sample_ready),
    .i__payload(i_payload), .i__valid(i_valid), .i__ready(i_ready),
    .o__payload(o_payload), .o__valid(o_valid), .fault_flags(fault_flags)
  );

  // Monitored by Python. Each toggles half a cycle after its transfer.
  reg sample_taken = 0, sent = 0, received = 0;
  always @(posedge clk) begin
    if (sample_ready) sample_taken <= #1 !sample_taken;
    if (i_valid && i_ready) sent <= #1 !sent;
    if (o_valid) received <= #1 !received;
  end
endmodule

// The per-cycle logic of the stream testbench, so that Python runs only on transfers.
// Events reach Python half a cycle after the clock edge, when it is safe to change the inputs.
module stream_bench #(parameter IN_BITS = 1, OUT_BITS = 1);
  reg clk = 0;
  always #1 clk = !clk;

  // Driven by Python.
  reg rst = 1, i_valid = 0, o_ready = 0;
  reg [IN_BITS-1:0] i_payload = 0;

  wire i_ready, o_valid;
  wire [OUT_BITS-1:0] o_payload;
  kshw dut (
    .clk(clk), .rst(rst),
    .i__payload(i_payload), .i__valid(i_valid), .i__ready(i_ready),
    .o__payload(o_payload), .o__valid(o_valid), .o__ready(o_ready)
  );

  // Monitored by Python. `sent` and `received` toggle at each transfer.
  reg sent = 0, received = 0, stalled = 0;
  reg [OUT_BITS-1:0] last_payload = 0;
  reg [1:0] violation = 0;
  localparam UNDEFINED = 1, WITHDRAWN = 2, CHANGED = 3;

  always @(posedge clk)
    if (rst) stalled <= #1 0;
    else begin
      if (i_valid) begin
        if (i_ready) sent <= #1 !sent;
        else if (i_ready !== 0) violation <= UNDEFINED;
      end
      if (o_valid !== 0) begin
        if (^{o_valid, o_payload} === 1'bx) violation <= UNDEFINED;
        else if (stalled && o_payload != last_payload) violation <= CHANGED;
        last_payload <= o_payload;
        stalled <= #1 !o_ready;
        if (o_ready) received <= #1 !received;
      end else if (stalled) violation <= WITHDRAWN;
    end
endmodule

#include <zlib.h>

#include "data/table_writer.hpp"
#include "support.hpp"

namespace gemmcast::test {
namespace {

std::vector<Measurement> rows_in(const std::string& bytes) {
  const ScratchFolder folder;
  return read_measurements(folder.write("rows.csv", bytes), catalogue(),
                           {.defaults = query_of("1x1x1", "t4")});
}

std::string as_utf16(std::string_view ascii) {
  std::string bytes = "\xFF\xFE";
  for (const char letter : ascii) bytes += {letter, '\0'};
  return bytes;
}

std::string written(Format format, const Table& table) {
  const ScratchFolder folder;
  std::FILE* file = std::fopen(folder.path("out").c_str(), "w");
  write_table(file, format, table);
  std::fclose(file);
  return read_text_file(folder.path("out"));
}

}  // namespace

TEST(MeasurementFile, IsReadHoweverItWasSaved) {
  const std::string clean = "m,n,k,runtime_ms\n4096,8,16,0.25\n";
  const std::vector<std::string> forms{
      clean,
      "\xEF\xBB\xBF" + clean,
      as_utf16(clean),
      "My results\n\n" + clean + ",,,\n\n",
      "m,n,k,runtime_ms\r\n4096,8,16,0.25",
      "m,n,k,runtime_ms\r4096,8,16,0.25\r",
      "m;n;k;runtime_ms\n4.096;8;16;0,25\n",
      "m\tn\tk\truntime_ms\n4 096\t8\t16\t2.5e-1\n",
      " Runtime_MS , K ,N,M,note\n0.25, 16.0 ,8,\"4,096\",\"two\nlines, \"\"quoted\"\"\"\n",
      "m,n,k,runtime_ms,power_w\n4096,8,16,0.25,[N/A]\nm,n,k,runtime_ms,power_w\n1,1,1,,\n"};
  for (const std::string& form : forms) {
    const auto rows = rows_in(form);
    ASSERT_EQ(rows.size(), 1) << form;
    EXPECT_EQ(shape_text(rows[0].query.gemm), "4096x8x16") << form;
    EXPECT_EQ(rows[0].runtime_ms, 0.25) << form;
    EXPECT_FALSE(rows[0].power_w) << form;
  }
}

TEST(MeasurementFile, IsRefusedWithFileLineAndCause) {
  const std::string header = "m,n,k,runtime_ms\n1,1,1,1\n";
  const std::map<std::string, std::string> causes{
      {"m,n,runtime_ms\n1,1,1\n", "rows.csv:1: missing column k"},
      {"m,n,k,M,runtime_ms\n", "appears twice"},
      {header + "1,0,1,1\n", "rows.csv:3: n must be positive"},
      {header + "1,1,1,fast\n", "rows.csv:3: runtime_ms is not a number: 'fast'"},
      {header + "1,1,1,-2\n", "rows.csv:3: runtime_ms must be positive"},
      {header + "1,1,1,0,25\n", "rows.csv:3: 5 cells"},
      {header + "1,1,1,\"1\n", "quote is never closed"},
      {"m;n;k;runtime_ms\n4.000;1;1;1\n", "thousands separator"},
      {header + std::string(2 << 20, '1'), "longer than 1 MiB"},
      {"", "is empty"}};
  for (const auto& entry : causes)
    EXPECT_TRUE(refuses([&] { rows_in(entry.first); }, entry.second));
}

TEST(MeasurementFile, IsReadFromGzipUnlessTruncated) {
  const ScratchFolder folder;
  const std::string path = folder.path("rows.gz");
  gzFile file = gzopen(path.c_str(), "wb");
  gzputs(file, "device,m,n,k,runtime_ms\nt4,1,2,3,4\n");
  gzclose(file);
  EXPECT_EQ(read_measurements(path, catalogue()).at(0).query.gemm.k, 3);
  std::filesystem::resize_file(path, std::filesystem::file_size(path) - 6);
  EXPECT_TRUE(refuses([&] { read_measurements(path, catalogue()); }, "truncated"));
}

TEST(MeasurementFile, DoesNotRevealTheVendorsChoice) {
  const auto rows = rows_in(
      "m,n,k,runtime_ms,kernel,tile_m,tile_n\n9,9,9,1,ampere_sgemm_128x64_tn,128,64\n"
      "9,9,9,1,cutlass_80_simt_sgemm_256x128_8x4_nn_align1,128,256\n");
  for (const Measurement& row : rows) {
    EXPECT_EQ(row.query.kernel.family, kVendorFamily);
    EXPECT_FALSE(row.query.kernel.has_tile());
  }
}

TEST(KernelLabel, GivesFamilyTileAndLayout) {
  const KernelLabel label = decode_kernel_label("cutlass_simt_sgemm_128x64_8x2_nt_align1");
  EXPECT_EQ(label.kernel.family, "cutlass");
  EXPECT_EQ(label.kernel.tile_n, 64);
  EXPECT_EQ(label.kernel.tile_k, 8);
  EXPECT_EQ(label.kernel.stages, 2);
  EXPECT_EQ(label.layout, Layout::nt);
  EXPECT_EQ(decode_kernel_label("vendor-fp8").kernel.family, kVendorFamily);
  EXPECT_EQ(decode_kernel_label("My Kernel").kernel.family, "my kernel");
}

TEST(TableWriter, KeepsTextAsTextAndUnknownAsEmpty) {
  const Table table{
      "",
      {"a", "b", "c", "d", "e"},
      {{Verbatim{"=1+2"}, Verbatim{"-3"}, Verbatim{"x,\"y\"\x1b"}, Cell{}, Verbatim{"007"}}}};
  EXPECT_EQ(written(Format::csv, table), "a,b,c,d,e\n'=1+2,-3,\"x,\"\"y\"\"?\",,007\n");
  EXPECT_EQ(
      written(Format::json, table),
      "[\n  {\"a\":\"=1+2\",\"b\":-3,\"c\":\"x,\\\"y\\\"\\u001B\",\"d\":null,\"e\":\"007\"}\n]\n");
  EXPECT_EQ(written(Format::table, table).find('\x1b'), std::string::npos);
}

}  // namespace gemmcast::test

#include "image_networks.hpp"

#include <fmt/format.h>

#include <array>
#include <functional>

#include "gemmcast/error.hpp"

namespace gemmcast::workload {
namespace {

using Size = std::int64_t;

/// A feature map.
struct Map {
  Size channels, height, width;
  [[nodiscard]] Size elements() const { return channels * height * width; }
};

struct Window {
  Size height = 1, width = height, stride = 1;
  /// -1 keeps the size, at stride 1.
  Size padding = -1;
};

class ImageNet {
 public:
  Map conv(Map in, Size channels, Window window, Size groups = 1, bool has_bias = false) {
    const Map out = slide(in, channels, window);
    m_workload.add(
        {fmt::format("{} {}x{}, {} to {}, at {}x{}", groups > 1 ? "depthwise" : "conv",
                     window.height, window.width, in.channels, channels, out.height, out.width),
         Convolution{in.channels, channels, groups, window.height, window.width, in.height,
                     in.width, out.height, out.width},
         1, channels * (in.channels / groups * window.height * window.width + (has_bias ? 1 : 0))});
    // cuDNN leaves the bias to a kernel of its own.
    if (has_bias)
      pass("bias", out, {.reads = out.elements(), .writes = out.elements(), .is_in_place = true});
    return out;
  }

  /// A convolution, batch norm, and usually an activation.
  Map unit(Map in, Size channels, Window window = {}, Size groups = 1, bool is_activated = true) {
    const Map out = conv(in, channels, window, groups);
    pass("batch norm", out, {out.elements(), out.elements()}, 2 * channels);
    m_workload.add({"batch statistics", Pass{.reads = out.elements(), .reduces = true}, 1, 0,
                    Shard::none, true});
    return is_activated ? activate(out) : out;
  }

  Map activate(Map map) {
    return pass(
        "activation", map,
        {.reads = map.elements(), .writes = map.elements(), .is_in_place = true, .fuses = true});
  }

  Map add(Map map) {
    return pass("residual", map,
                {.reads = 2 * map.elements(),
                 .writes = map.elements(),
                 .is_in_place = true,
                 .fuses = true,
                 .fused_traffic = map.elements()});
  }

  Map pool(Map in, Window window) {
    const Map out = slide(in, in.channels, window);
    return pass(
        "pool", out,
        {.reads = std::max(in.elements(), out.elements() * window.height * window.width / 3),
         .writes = out.elements(),
         .reduces = true});
  }

  Map average(Map in) {
    return pass("global pool", {in.channels, 1, 1},
                {.reads = in.elements(), .writes = in.channels, .reduces = true});
  }

  Map join(std::initializer_list<Map> parts) {
    Map out{0, parts.begin()->height, parts.begin()->width};
    for (const Map& part : parts) out.channels += part.channels;
    return pass("concatenate", out,
                {.reads = out.elements(), .writes = out.elements(), .fuses = true});
  }

  Map linear(Map in, Size outputs) {
    m_workload.add({fmt::format("linear {} to {}", in.elements(), outputs),
                    MatMul{1, outputs, in.elements()}, 1, (in.elements() + 1) * outputs});
    return {outputs, 1, 1};
  }

  Map pass(std::string_view what, Map out, const Pass& traffic, Size parameters = 0) {
    m_workload.add({fmt::format("{} {}x{}x{}", what, out.channels, out.height, out.width), traffic,
                    1, parameters});
    return out;
  }

  Workload classify(Map map) {
    linear(map, 1000);
    return std::move(m_workload);
  }

 private:
  static Map slide(Map in, Size channels, Window window) {
    const auto along = [&](Size size, Size edge) {
      const Size room = size + 2 * (window.padding < 0 ? edge / 2 : window.padding) - edge;
      if (room < 0) throw InputError("the image is too small for this network");
      return room / window.stride + 1;
    };
    return {channels, along(in.height, window.height), along(in.width, window.width)};
  }

  Workload m_workload;
};

/// Adaptive pooling gives the classifier the same input at any image size.
Workload classify_densely(ImageNet& net, Map x, Size edge) {
  const Map flat{x.channels, edge, edge};
  net.pass("pool", flat, {.reads = x.elements(), .writes = flat.elements(), .reduces = true});
  return net.classify(net.activate(net.linear(net.activate(net.linear(flat, 4096)), 4096)));
}

}  // namespace

Workload resnet(int depth, Size size) {
  const bool has_bottlenecks = depth >= 50;
  const std::array blocks = depth == 18    ? std::array{2, 2, 2, 2}
                            : depth == 101 ? std::array{3, 4, 23, 3}
                            : depth == 152 ? std::array{3, 8, 36, 3}
                                           : std::array{3, 4, 6, 3};
  ImageNet net;
  Map x = net.pool(net.unit({3, size, size}, 64, {7, 7, 2}), {3, 3, 2});
  for (std::size_t stage = 0; stage < blocks.size(); ++stage) {
    const Size width = Size{64} << stage;
    for (int block = 0; block < blocks[stage]; ++block) {
      const Size stride = stage > 0 && block == 0 ? 2 : 1;
      const Map y = has_bottlenecks
                        ? net.unit(net.unit(net.unit(x, width), width, {3, 3, stride}), 4 * width,
                                   {}, 1, false)
                        : net.unit(net.unit(x, width, {3, 3, stride}), width, {3}, 1, false);
      if (y.channels != x.channels) net.unit(x, y.channels, {1, 1, stride}, 1, false);
      x = net.activate(net.add(y));
    }
  }
  return net.classify(net.average(x));
}

Workload vgg16(Size size) {
  ImageNet net;
  Map x{3, size, size};
  for (const auto& [channels, layers] :
       {std::pair{64, 2}, {128, 2}, {256, 3}, {512, 3}, {512, 3}}) {
    for (int layer = 0; layer < layers; ++layer)
      x = net.activate(net.conv(x, channels, {3}, 1, true));
    x = net.pool(x, {2, 2, 2, 0});
  }
  return classify_densely(net, x, 7);
}

Workload alexnet(Size size) {
  ImageNet net;
  const auto layer = [&](Map in, Size channels, Window window) {
    return net.activate(net.conv(in, channels, window, 1, true));
  };
  const Window pooling{3, 3, 2, 0};
  const Map x = net.pool(
      layer(net.pool(layer({3, size, size}, 64, {11, 11, 4, 2}), pooling), 192, {5}), pooling);
  return classify_densely(
      net, net.pool(layer(layer(layer(x, 384, {3}), 256, {3}), 256, {3}), pooling), 6);
}

Workload inception_v3(Size size) {
  ImageNet net;
  const Window valid{3, 3, 1, 0}, halving{3, 3, 2, 0}, across{1, 7}, down{7, 1};
  const auto chain = [&](Map in, std::initializer_list<std::pair<Size, Window>> units) {
    for (const auto& [channels, window] : units) in = net.unit(in, channels, window);
    return in;
  };
  Map x = net.pool(chain({3, size, size}, {{32, halving}, {32, valid}, {64, {3}}}), halving);
  x = net.pool(chain(x, {{80, {}}, {192, valid}}), halving);
  for (const Size pooled : {32, 64, 64})
    x = net.join({net.unit(x, 64), chain(x, {{48, {}}, {64, {5}}}),
                  chain(x, {{64, {}}, {96, {3}}, {96, {3}}}), net.unit(net.pool(x, {3}), pooled)});
  x = net.join({net.unit(x, 384, halving), chain(x, {{64, {}}, {96, {3}}, {96, halving}}),
                net.pool(x, halving)});
  for (const Size c : {128, 160, 160, 192}) {
    x = net.join({net.unit(x, 192), chain(x, {{c, {}}, {c, across}, {192, down}}),
                  chain(x, {{c, {}}, {c, down}, {c, across}, {c, down}, {192, across}}),
                  net.unit(net.pool(x, {3}), 192)});
  }
  x = net.join({chain(x, {{192, {}}, {320, halving}}),
                chain(x, {{192, {}}, {192, across}, {192, down}, {192, halving}}),
                net.pool(x, halving)});
  const auto fork = [&](Map in) {
    return net.join({net.unit(in, 384, {1, 3}), net.unit(in, 384, {3, 1})});
  };
  for (int block = 0; block < 2; ++block)
    x = net.join({net.unit(x, 320), fork(net.unit(x, 384)), fork(chain(x, {{448, {}}, {384, {3}}})),
                  net.unit(net.pool(x, {3}), 192)});
  return net.classify(net.average(x));
}

Workload mobilenet_v2(Size size) {
  ImageNet net;
  Map x = net.unit({3, size, size}, 32, {3, 3, 2});
  using Stage = std::array<Size, 4>;
  for (const auto& [expansion, channels, blocks, stride] : {Stage{1, 16, 1, 1},
                                                            {6, 24, 2, 2},
                                                            {6, 32, 3, 2},
                                                            {6, 64, 4, 2},
                                                            {6, 96, 3, 1},
                                                            {6, 160, 3, 2},
                                                            {6, 320, 1, 1}}) {
    for (Size block = 0; block < blocks; ++block) {
      const Map wide = expansion > 1 ? net.unit(x, expansion * x.channels) : x;
      x = net.unit(net.unit(wide, wide.channels, {3, 3, block == 0 ? stride : 1}, wide.channels),
                   channels, {}, 1, false);
      if (block > 0) net.add(x);
    }
  }
  return net.classify(net.average(net.unit(x, 1280)));
}

Workload efficientnet_v2_l(Size size) {
  ImageNet net;
  Map x = net.unit({3, size, size}, 32, {3, 3, 2});
  using Stage = std::array<Size, 4>;
  for (const auto& [expansion, channels, blocks, stride] : {Stage{1, 32, 4, 1},
                                                            {4, 64, 7, 2},
                                                            {4, 96, 7, 2},
                                                            {4, 192, 10, 2},
                                                            {6, 224, 19, 1},
                                                            {6, 384, 25, 2},
                                                            {6, 640, 7, 1}}) {
    for (Size block = 0; block < blocks; ++block) {
      const Window window{3, 3, block == 0 ? stride : 1};
      const Size width = expansion * x.channels;
      const bool keeps_shape = channels == x.channels && window.stride == 1;
      // The first three stages use a full convolution where the rest use a depthwise one.
      const Map wide = channels <= 96 ? net.unit(x, width, window)
                                      : net.unit(net.unit(x, width), width, window, width);
      if (channels > 96) {
        net.activate(
            net.conv(net.activate(net.conv(net.average(wide), x.channels / 4, {}, 1, true)), width,
                     {}, 1, true));
        net.pass("excite", wide, {wide.elements(), wide.elements()});
      }
      x = expansion == 1 ? wide : net.unit(wide, channels, {}, 1, false);
      if (keeps_shape) net.add(x);
    }
  }
  return net.classify(net.average(net.unit(x, 1280)));
}

}  // namespace gemmcast::workload

#pragma once

#include "gemmcast/workload.hpp"

namespace gemmcast::workload {

// As torchvision and timm build them, for 1000 classes.

/// 18, 34, 50, 101 or 152 layers; version 1.5, with the stride in the 3x3.
Workload resnet(int depth, std::int64_t size);
Workload vgg16(std::int64_t size);
Workload alexnet(std::int64_t size);
/// Without the auxiliary head.
Workload inception_v3(std::int64_t size);
Workload mobilenet_v2(std::int64_t size);
Workload efficientnet_v2_l(std::int64_t size);

}  // namespace gemmcast::workload

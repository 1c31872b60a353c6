// The sizes that the two networks fix, and the limits on those that they leave free.
#pragma once

namespace shmfast {

// TFGFormer
constexpr int kWidth = 32;
constexpr int kTokenWidth = 96;
constexpr int kHeads = 3;
constexpr int kPatchRows = 2;
constexpr int kPatchSamples = 4;
constexpr int kPatchRow = kPatchSamples * kWidth;
constexpr int kDenseLayers = 4;
constexpr int kGrowth = 8;
constexpr int kDenseWidth = kWidth + kDenseLayers * kGrowth;
constexpr int kSqueezedWidth = 2;
constexpr int kMaxSensors = 128;
constexpr int kMaxSamples = 4096;
constexpr int kMaxBlocks = 24;
constexpr int kMaxTokenLayers = 4;
constexpr int kMaxDilation = 8;

// HAT
constexpr int kSegment = 500;
constexpr int kMaxSegments = 1024;
constexpr int kHatWidth = 64;
constexpr int kHatHeads = 4;
constexpr int kHatHeadWidth = kHatWidth / kHatHeads;
constexpr int kHatLayers = 2;
constexpr int kMaxClasses = 64;

}  // namespace shmfast

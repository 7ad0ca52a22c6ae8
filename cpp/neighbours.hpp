// A record's distance from a sample of normal rows, which sees shapes that Gaussians smooth over.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numeric>
#include <stdexcept>
#include <vector>

#include "wide_loops.hpp"

namespace edgead {

// A distance is the sum over the columns. Two states that differ are 1 apart.
class Neighbours {
 public:
  // The mean distance to the nearest points.
  // Isolation: the same in units of theirs to their own.
  // Remoteness: how far away the nearest twentieth of the points ends.
  static constexpr std::size_t kSignals = 3;

  // `points` is flattened from (count, columns), in random order. A state is its token.
  Neighbours(const float* points, std::size_t count, std::vector<bool> is_state)
      : count_(count), blocks_((count + kBlock - 1) / kBlock), is_state_(std::move(is_state)) {
    if (count_ <= kNearest) throw std::invalid_argument("too few points to have neighbours");
    cells_.resize(blocks_ * columns() * kBlock);
    for (std::size_t point = 0; point < count_; ++point) {
      for (std::size_t c = 0; c < columns(); ++c) {
        cells_[(point / kBlock * columns() + c) * kBlock + point % kBlock] = *points++;
      }
    }
    points -= count_ * columns();
    for (bool state : is_state_) caps_.push_back(state ? 1 : kFar);
    row_.resize(columns());
    distances_.resize(blocks_ * kBlock);
    for (std::size_t point = 0; point < count_; ++point) {
      measure(points + point * columns());
      distances_[point] = kFar;
      float total = 0;
      for (const Near& near : nearest()) total += near.distance;
      reaches_.push_back(total);
    }
    // Among repeated rows a reach is 0, and the slightest difference would be without bound.
    slack_ =
        kSlack * std::accumulate(reaches_.begin(), reaches_.end(), 0.0f) / count_ + kLeastSlack;
  }

  std::size_t columns() const { return is_state_.size(); }

  void weigh(const std::int64_t* tokens, const float* numbers, double* signals) {
    for (std::size_t c = 0; c < columns(); ++c) {
      row_[c] = is_state_[c] ? static_cast<float>(tokens[c]) : numbers[c];
    }
    measure(row_.data());
    float own = 0, theirs = 0;
    for (const Near& near : nearest()) {
      own += near.distance;
      theirs += reaches_[near.point] / kNearest;
    }
    signals[0] = own / kNearest;
    signals[1] = own / (theirs + slack_);
    const std::size_t crowd = std::min(count_, kCrowd), rank = std::max(crowd / 20, kNearest);
    std::partial_sort(&distances_[0], &distances_[rank] + 1, distances_.data() + crowd);
    signals[2] = distances_[rank];
  }

 private:
  static constexpr std::size_t kNearest = 3, kCrowd = 160, kBlock = 32;
  static constexpr float kSlack = 0.5f, kLeastSlack = 0.03f;
  static constexpr float kFar = std::numeric_limits<float>::max();

  struct Near {
    float distance = kFar;
    std::size_t point = 0;
  };

  // A block's sums stay in registers while its columns go by.
  EDGEAD_WIDE_LOOPS void measure(const float* row) {
    const float* cell = cells_.data();
    const std::size_t width = columns();
    for (std::size_t block = 0; block < blocks_; ++block) {
      float sums[kBlock] = {};
      for (std::size_t c = 0; c < width; ++c, cell += kBlock) {
        const float own = row[c], cap = caps_[c];
#pragma omp simd
        for (std::size_t i = 0; i < kBlock; ++i) {
          const float apart = std::abs(cell[i] - own);
          sums[i] += apart < cap ? apart : cap;
        }
      }
      std::copy_n(sums, kBlock, &distances_[block * kBlock]);
    }
  }

  EDGEAD_WIDE_LOOPS std::array<Near, kNearest> nearest() const {
    std::array<Near, kNearest> found;
    for (std::size_t first = 0; first < count_; first += kBlock) {
      const float worst = found.back().distance;
      int closer = 0;
#pragma omp simd reduction(+ : closer)
      for (std::size_t i = 0; i < kBlock; ++i) closer += distances_[first + i] < worst;
      for (std::size_t point = first; closer && point < std::min(first + kBlock, count_); ++point) {
        Near near{distances_[point], point};
        if (!(near.distance < found.back().distance)) continue;
        for (Near& kept : found) {
          if (near.distance < kept.distance) std::swap(near, kept);
        }
      }
    }
    return found;
  }

  std::size_t count_, blocks_;
  std::vector<bool> is_state_;
  std::vector<float> cells_, caps_, row_, distances_, reaches_;
  float slack_;
};

}  // namespace edgead

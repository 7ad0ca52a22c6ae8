// A record's distance from a sample of normal rows, which sees shapes that Gaussians smooth over.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numeric>
#include <stdexcept>
#include <vector>

#include "wide_loops.hpp"

namespace edgead {

// A distance is a sum over the columns. The range of a number among the points counts as kRange,
// and two states that differ are 1 apart. It is summed in 16 bits, for twice the speed of floats.
class Neighbours {
 public:
  // The mean distance to the nearest points, and isolation: the same in units of theirs.
  static constexpr std::size_t kSignals = 2;

  // `points` is flattened from (count, columns). A state is its token.
  Neighbours(const float* points, std::size_t count, const std::vector<bool>& is_state,
             std::size_t nearest)
      : count_(count), nearest_(nearest), least_((count + kBlock - 1) / kBlock) {
    const std::size_t width = is_state.size();
    if (!nearest || count <= nearest) throw std::invalid_argument("too few points for neighbours");
    if (!width || width > kFar / kRange) throw std::invalid_argument("no columns, or too many");
    unit_ = static_cast<Code>((kFar - 1) / width / kRange);
    for (std::size_t c = 0, states = 0; c < width; ++c) {
      float low = points[c], high = low;
      for (std::size_t point = 0; point < count; ++point) {
        low = std::min(low, points[point * width + c]);
        high = std::max(high, points[point * width + c]);
      }
      const std::size_t place = is_state[c] ? width - ++states : numbers_++;
      columns_.push_back({place, low, high, kRange * unit_ / std::max(high - low, 1.0f)});
    }
    row_.resize(width);
    distances_.resize(least_.size() * kBlock);
    cells_.resize(distances_.size() * width);
    for (std::size_t point = 0; point < count; ++point) {
      encode(points + point * width);
      for (std::size_t c = 0; c < width; ++c) {
        cells_[(point / kBlock * width + c) * kBlock + point % kBlock] = row_[c];
      }
    }
    for (std::size_t point = 0; point < count; ++point) {
      encode(points + point * width);
      reaches_.push_back(search(point));
      for (const Near& near : nearest_) closest.push_back(static_cast<std::int64_t>(near.point));
    }
    // Among repeated rows a reach is 0, and the slightest difference would be without bound.
    slack_ = kSlack * std::accumulate(reaches_.begin(), reaches_.end(), 0.0f) / count + kLeastSlack;
    values_.resize(width);
  }

  std::size_t columns() const { return columns_.size(); }

  void weigh(const std::int64_t* tokens, const float* numbers, double* signals) {
    for (std::size_t c = 0; c < columns(); ++c) {
      values_[c] = is_state(c) ? static_cast<float>(tokens[c]) : numbers[c];
    }
    const float beyond = encode(values_.data()), own = beyond + search(count_);
    float theirs = 0;
    for (const Near& near : nearest_) theirs += reaches_[near.point] / nearest_.size();
    signals[0] = own;
    signals[1] = own / (theirs + slack_);
  }

  std::vector<std::int64_t> closest;  // (count, nearest): each point's own neighbours

 private:
  using Code = std::int16_t;
  static constexpr std::size_t kBlock = 64;
  static constexpr Code kRange = 6, kFar = std::numeric_limits<Code>::max();
  static constexpr float kSlack = 0.5f, kLeastSlack = 0.01f;

  struct Column {
    std::size_t place;  // in a row of codes, where the numbers come first
    float low, high, gain;
  };
  struct Near {
    Code distance = kFar;
    std::size_t point = 0;
  };

  bool is_state(std::size_t column) const { return columns_[column].place >= numbers_; }

  // Fills `row_`. Returns how far the row lies outside the ranges, which is alike for all points.
  float encode(const float* values) {
    float beyond = 0;
    for (std::size_t c = 0; c < columns(); ++c) {
      const Column& column = columns_[c];
      if (is_state(c)) {
        row_[column.place] = static_cast<Code>(values[c]);
        continue;
      }
      const float within = std::clamp(values[c], column.low, column.high);
      row_[column.place] = static_cast<Code>((within - column.low) * column.gain + 0.5f);
      beyond += std::abs(values[c] - within) * column.gain;
    }
    return beyond / unit_;
  }

  // Finds the points nearest to `row_` other than `own`, and returns their mean distance.
  float search(std::size_t own) {
    measure();
    std::fill(nearest_.begin(), nearest_.end(), Near{});
    for (std::size_t block = 0; block < least_.size(); ++block) {
      const std::size_t end = std::min((block + 1) * kBlock, count_);
      for (std::size_t point = block * kBlock; point < end; ++point) {
        if (least_[block] >= nearest_.back().distance) break;
        Near near{distances_[point], point};
        if (near.distance >= nearest_.back().distance || point == own) continue;
        for (Near& kept : nearest_) {
          if (near.distance < kept.distance) std::swap(near, kept);
        }
      }
    }
    float total = 0;
    for (const Near& near : nearest_) total += near.distance;
    return total / nearest_.size() / unit_;
  }

  // A block's sums stay in registers while its columns go by.
  EDGEAD_WIDE_LOOPS void measure() {
    const Code *cell = cells_.data(), *row = row_.data(), unit = unit_;
    const std::size_t numbers = numbers_, width = columns();
    for (std::size_t block = 0; block < least_.size(); ++block) {
      Code sums[kBlock] = {}, least = kFar;
      for (std::size_t c = 0; c < numbers; ++c, cell += kBlock) {
#pragma omp simd
        for (std::size_t i = 0; i < kBlock; ++i) {
          const Code apart = cell[i] - row[c];
          sums[i] += std::abs(apart);
        }
      }
      for (std::size_t c = numbers; c < width; ++c, cell += kBlock) {
#pragma omp simd
        for (std::size_t i = 0; i < kBlock; ++i) sums[i] += cell[i] == row[c] ? 0 : unit;
      }
      std::copy_n(sums, kBlock, &distances_[block * kBlock]);
#pragma omp simd reduction(min : least)
      for (std::size_t i = 0; i < kBlock; ++i) least = sums[i] < least ? sums[i] : least;
      least_[block] = least;
    }
  }

  std::size_t count_, numbers_ = 0;
  std::vector<Near> nearest_;
  std::vector<Code> least_, cells_, row_, distances_;
  std::vector<Column> columns_;
  std::vector<float> values_, reaches_;
  Code unit_;
  float slack_;
};

}  // namespace edgead

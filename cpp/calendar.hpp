// The site's wall clock, and what training found to happen by it.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "slots.hpp"

namespace edgead {

constexpr double kDay = 86400, kWeek = 7 * kDay;

struct Zone {
  std::vector<double> changes;  // when each offset but the first begins
  std::vector<double> offsets;

  double wall_clock(double time) const {
    const auto later = std::upper_bound(changes.begin(), changes.end(), time);
    return time + offsets[static_cast<std::size_t>(later - changes.begin())];
  }
};

// One device's centre and scale, in z, for each of some channels at each time of the week.
struct Schedule {
  std::vector<std::size_t> channels;
  std::vector<float> table;  // (times, channels, 2)
  double phase;              // seconds from the start of a week to the table's first time

  struct Entry {
    double centre, scale;
  };

  // Between two of the table's times, a reading may be like either.
  Entry at(double wall_clock, std::size_t place) const {
    const std::size_t stride = 2 * channels.size(), times = table.size() / stride;
    const double weeks = (wall_clock - phase) / kWeek;
    const double position = (weeks - std::floor(weeks)) * static_cast<double>(times);
    const auto index = static_cast<std::size_t>(position);
    const float* before = &table[index % times * stride + 2 * place];
    const float* after = &table[(index + 1) % times * stride + 2 * place];
    const double share = position - std::floor(position), change = after[0] - before[0];
    return {before[0] + share * change, before[1] + share * (after[1] - before[1]) +
                                            2 * std::min(share, 1 - share) * std::abs(change)};
  }
};

}  // namespace edgead

// The arrays that a block of rows passes through. Python sees each as a numpy view.
#pragma once

#include "slots.hpp"

namespace edgead {

constexpr std::size_t kClockFeatures = 4;
constexpr int kWarmUpRows = 8;

// This mirrors edgead.data.results.
enum Status : std::uint8_t { kWarming, kCalibrating, kReady };

template <typename Cell>
struct Table {
  Table(std::size_t rows, std::size_t columns) : width(columns), cells(rows * columns) {}
  Cell* operator[](std::size_t row) { return cells.data() + row * width; }

  std::size_t width;
  std::vector<Cell> cells;
};

// A channel is a measurement, a counter's rate, or one value of a state column.
struct Batch {
  Batch(std::size_t rows, std::size_t columns, std::size_t channels)
      : capacity(rows),
        values(rows, columns),
        times(rows),
        slots(rows),
        z(rows, channels),
        rounding(rows, channels),
        origins(rows, channels),
        units(rows, channels),
        features(rows, 2 * channels + kClockFeatures),
        runs(rows, channels),
        ages(rows),
        statuses(rows),
        is_scaled(rows),
        intervals(rows),
        wall_clocks(rows),
        forecasts(rows, features.width) {}

  std::size_t capacity;

  // From the caller.
  Table<double> values;
  std::vector<double> times;
  std::vector<Slot> slots;

  // From the normaliser.
  Table<float> z;                  // NaN where missing
  Table<float> rounding;           // in z, the step to which a value is rounded
  Table<double> origins, units;    // origin + unit * z is the value in the user's units
  Table<float> features;           // clipped z, missing marks, clock
  Table<float> runs;               // how long the value has been the same; negative if missing
  std::vector<std::int32_t> ages;  // rows since the series began or broke, up to kWarmUpRows
  std::vector<std::uint8_t> statuses;
  std::vector<std::uint8_t> is_scaled;  // 0 while a new device is finding its centres and scales
  std::vector<float> intervals;         // the device's interval in periods, if it is far from 1
  std::vector<double> wall_clocks;      // the times as the site's clocks show them

  // From the encoder: the next row's centres, then the logarithms of their spreads.
  Table<float> forecasts;
};

}  // namespace edgead

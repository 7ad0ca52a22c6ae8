// The arrays that a block of rows passes through. Python sees each as a numpy view.
#pragma once

#include "slots.hpp"

namespace edgead {

constexpr std::size_t kClockFeatures = 4;
constexpr int kWarmUpRows = 8;

// These two mirror edgead.data.results.
enum Status : std::uint8_t { kWarming, kCalibrating, kReady };
enum Flag : std::uint8_t { kDrift = 1, kStuck = 2, kChanged = 4 };

template <typename Cell>
struct Table {
  Table(std::size_t rows, std::size_t columns) : width(columns), cells(rows * columns) {}
  Cell* operator[](std::size_t row) { return cells.data() + row * width; }

  std::size_t width;
  std::vector<Cell> cells;
};

// A channel is a measurement, a counter's rate, or one value of a state column.
struct Batch {
  Batch(std::size_t rows, std::size_t columns, std::size_t channels, std::size_t views)
      : capacity(rows),
        values(rows, columns),
        times(rows),
        slots(rows),
        z(rows, channels),
        rounding(rows, channels),
        origins(rows, channels),
        units(rows, channels),
        features(rows, 2 * channels + kClockFeatures),
        stuck(rows, channels),
        ages(rows),
        lessons(rows),
        statuses(rows),
        flags(rows),
        forecasts(rows, features.width),
        residuals(rows, views * channels),
        scales(rows, views * channels),
        means(rows, channels),
        drifting(rows, channels),
        parts(rows, 2),
        scores(rows) {}

  std::size_t capacity;

  // From the caller.
  Table<double> values;
  std::vector<double> times;
  std::vector<Slot> slots;

  // From the normaliser.
  Table<float> z;                // NaN where missing
  Table<float> rounding;         // in z, the step to which a value is rounded if training's was not
  Table<double> origins, units;  // origin + unit * z is the value in the user's units
  Table<float> features;         // clipped z, missing marks, clock
  Table<std::uint8_t> stuck;
  std::vector<std::int32_t> ages;     // rows since the series began or broke, up to kWarmUpRows
  std::vector<std::int32_t> lessons;  // the row's number within a calibration, else 0
  std::vector<std::uint8_t> statuses, flags;

  // From the encoder: the next row's centres, then the logarithms of their spreads.
  Table<float> forecasts;

  // From the tracker, view by view.
  Table<float> residuals;  // in standard deviations; 0 where there is none
  Table<float> scales;     // one standard deviation, in z
  Table<float> means;      // in z, what a smoothing view judges in place of the sample
  Table<float> drifting;   // 0, or the strain on a channel when it began to drift
  Table<float> parts;      // pooled and lingering evidence, before thresholds
  std::vector<double> scores;
};

}  // namespace edgead

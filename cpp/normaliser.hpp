// From each device's raw rows to z-scored channels and the encoder's features.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "batch.hpp"

namespace edgead {

struct ColumnRule {
  std::size_t states;  // 0 for a number
  bool counter;
  bool speaks_on_change;  // so it may be missing until its first change
  double resolution;      // the finest difference between values in training
  double step;            // the usual change between rows
  double rest;            // a value on which it may stay for ever, or NaN
  bool varies;            // else any value is one
};

struct Clock {
  double period, gap;  // seconds; 1 and infinity without a clock
  bool daily, weekly;
};

class Normaliser {
 public:
  Normaliser(std::vector<ColumnRule> rules, Clock clock, int calibration_rows)
      : rules_(std::move(rules)),
        clock_(clock),
        calibration_rows_(calibration_rows),
        channels_(count_channels(rules_)),
        state(kDeviceCells + kColumnCells * rules_.size() + 2 * channels_) {}

  void start(Slot slot, const std::vector<double>& centre, const std::vector<double>& scale,
             bool calibrate) {
    require(centre.size() == channels_ && scale.size() == channels_,
            "a centre and a scale per channel");
    double* device = state[slot];
    std::fill_n(device, state.cells(), 0.0);
    device[kTime] = kNan;
    device[kLesson] = device[kLearnsScale] = calibrate;
    for (std::size_t c = 0; c < rules_.size(); ++c) {
      double* column = column_state(device, c);
      column[kLast] = column[kTotal] = kNan;
      column[kExcused] = rules_[c].speaks_on_change;
    }
    std::copy(scale.begin(), scale.end(),
              std::copy(centre.begin(), centre.end(), column_state(device, rules_.size())));
  }

  // What the device does now is normal: it calibrates, and its flat lines are excused.
  void accept(Slot slot) {
    double* device = state[slot];
    device[kLesson] = 1;
    for (std::size_t c = 0; c < rules_.size(); ++c) column_state(device, c)[kExcused] = 1;
  }

  // After a restart the rows since the checkpoint are unknown, which is not the device's gap.
  void resume(Slot slot) {
    double* device = state[slot];
    device[kTime] = kNan;
    for (std::size_t c = 0; c < rules_.size(); ++c) column_state(device, c)[kTotal] = kNan;
  }

  void run(Batch& batch, std::size_t rows) {
    require(
        rows <= batch.capacity && batch.values.width == rules_.size() && batch.z.width == channels_,
        "a batch of this normaliser's shape");
    for (std::size_t row = 0; row < rows; ++row) {
      double* device = state[batch.slots[row]];
      begin_row(device, batch, row);
      read_columns(device, batch, row);
      standardise(device, batch, row);
      write_clock(batch.times[row], batch.features[row] + 2 * channels_);
    }
  }

 private:
  enum { kTime, kElapsed, kAge, kLesson, kLearnsScale, kCameAtOnce, kDeviceCells };
  enum { kLast, kRun, kExcused, kGrid, kTotal, kTotalAt, kColumnCells };

  static constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  static constexpr double kUnknownState = -100;  // far from both off and on
  static constexpr double kFeatureLimit = 6;
  static constexpr double kZLimit = 1e6;  // keeps squares within a float
  static constexpr double kTrainedScaleWeight = 32;

  static std::size_t count_channels(const std::vector<ColumnRule>& rules) {
    std::size_t count = 0;
    for (const auto& rule : rules) count += std::max<std::size_t>(rule.states, 1);
    return count;
  }

  static double* column_state(double* device, std::size_t column) {
    return device + kDeviceCells + column * kColumnCells;
  }

  void begin_row(double* device, Batch& batch, std::size_t row) const {
    const double interval = batch.times[row] - device[kTime];
    if (std::abs(interval) > clock_.gap) device[kAge] = 0;
    device[kTime] = batch.times[row];
    // Undated rows from a backlog arrive all at once, though they were measured a period apart.
    // The last of them was measured before it arrived, so the next is a whole period later too.
    const double periods = interval / clock_.period;
    const bool at_once = !(std::abs(periods) > 0.05);
    device[kElapsed] += at_once || (device[kCameAtOnce] != 0 && periods < 1) ? 1 : periods;
    device[kCameAtOnce] = std::abs(periods) <= 0.05;
    if (device[kLesson] > calibration_rows_) device[kLesson] = device[kLearnsScale] = 0;

    const bool warm = device[kAge] >= kWarmUpRows, learning = device[kLesson] > 0;
    batch.ages[row] = warm ? kWarmUpRows : static_cast<int>(std::max(device[kAge]++, 0.0));
    device[kLesson] += learning;
    batch.statuses[row] = !warm ? kWarming : learning ? kCalibrating : kReady;
  }

  // Leaves each channel's raw value in `readings_`, with its origin and unit before scaling.
  void read_columns(double* device, Batch& batch, std::size_t row) {
    readings_.resize(channels_);
    std::fill_n(batch.origins[row], channels_, 0.0);
    std::fill_n(batch.units[row], channels_, 1.0);
    std::fill_n(batch.rounding[row], channels_, 0.0f);
    for (std::size_t c = 0, channel = 0; c < rules_.size(); ++c) {
      const ColumnRule& rule = rules_[c];
      double* column = column_state(device, c);
      const double value = std::isfinite(batch.values[row][c]) ? batch.values[row][c] : kNan;
      const std::size_t first = channel;
      double grid = 0;
      if (rule.states) {
        for (std::size_t s = 0; s < rule.states; ++s) {
          readings_[channel++] = std::isnan(value) ? kNan : value == static_cast<double>(s);
        }
        if (value < 0) readings_[first] = kUnknownState;
      } else if (rule.counter) {
        if (batch.ages[row] == 0) column[kTotal] = kNan;
        // Over a short interval, one tick of the counter would look like a surge.
        const double periods = std::max(device[kElapsed] - column[kTotalAt], 0.5);
        const double rise = value - column[kTotal];
        const bool usable = rise >= 0;  // a reset is not an anomaly
        if (usable) {
          batch.origins[row][channel] = column[kTotal];
          batch.units[row][channel] = periods;
        }
        readings_[channel++] = usable ? rise / periods : kNan;
        if (!std::isnan(value)) column[kTotal] = value, column[kTotalAt] = device[kElapsed];
      } else {
        grid = coarser_grid(value, rule, column[kGrid]);
        batch.rounding[row][channel] = static_cast<float>(grid);
        readings_[channel++] = value;
      }
      std::fill(batch.runs[row] + first, batch.runs[row] + channel,
                run_of(value, grid, rule, column));
    }
  }

  // The power of ten that divides every value so far, where that is coarser than in training.
  static double coarser_grid(double value, const ColumnRule& rule, double& grid) {
    const double finest = 1.5 * rule.resolution;
    if (grid == 0 && std::abs(value) > 0) grid = 100;
    while (grid > finest && std::abs(value / grid - std::round(value / grid)) > 1e-6) grid /= 10;
    return grid > finest ? grid : 0;
  }

  static float run_of(double value, double grid, const ColumnRule& rule, double* column) {
    const bool missing = std::isnan(value);
    if (missing ? !std::isnan(column[kLast]) : value != column[kLast]) {
      column[kLast] = value;
      column[kRun] = column[kExcused] = 0;
    }
    ++column[kRun];
    if (column[kExcused] != 0 || (!missing && (value == rule.rest || !rule.varies))) return 0;
    // Coarser rounding makes honest flat lines longer.
    return static_cast<float>(missing ? column[kRun]
                                      : (column[kRun] - 1) / (1 + 10 * grid / rule.step));
  }

  void standardise(double* device, Batch& batch, std::size_t row) const {
    double* centre = column_state(device, rules_.size());
    double* scale = centre + channels_;
    if (device[kLearnsScale] != 0) learn_scale(device[kLesson] - 1, centre, scale);
    float *z = batch.z[row], *features = batch.features[row], *rounding = batch.rounding[row];
    double *origins = batch.origins[row], *units = batch.units[row];
    for (std::size_t j = 0; j < channels_; ++j) {
      const double per_unit = 1 / scale[j], score = (readings_[j] - centre[j]) * per_unit;
      const bool missing = std::isnan(score);
      z[j] = static_cast<float>(std::clamp(score, -kZLimit, kZLimit));
      features[j] =
          missing ? 0 : static_cast<float>(std::clamp(score, -kFeatureLimit, kFeatureLimit));
      features[channels_ + j] = missing;
      rounding[j] = static_cast<float>(std::min(rounding[j] * per_unit, 2.0));
      origins[j] += units[j] * centre[j];
      units[j] *= scale[j];
    }
  }

  void learn_scale(double lesson, double* centre, double* scale) const {
    for (std::size_t j = 0; j < channels_; ++j) {
      if (std::isnan(readings_[j])) continue;
      const double limit =
          (lesson > 2 ? 20 : kZLimit) * scale[j];  // a spike must not set the scale
      const double deviation = std::clamp(readings_[j] - centre[j], -limit, limit);
      centre[j] += deviation / lesson;
      const double variance = scale[j] * scale[j],
                   news = lesson > 2 ? deviation * deviation : variance;
      scale[j] = std::sqrt(variance + (news - variance) / (lesson + kTrainedScaleWeight));
    }
  }

  void write_clock(double time, float* out) const {
    constexpr double kTurn = 6.283185307179586, kDay = 86400;
    for (const auto& [used, cycle] : {std::pair{clock_.daily, kDay}, {clock_.weekly, 7 * kDay}}) {
      const bool known = used && std::isfinite(time);
      const auto angle = known ? static_cast<float>(kTurn * std::fmod(time, cycle) / cycle) : 0.0f;
      *out++ = known ? std::sin(angle) : 0;
      *out++ = known ? std::cos(angle) : 0;
    }
  }

  std::vector<ColumnRule> rules_;
  Clock clock_;
  int calibration_rows_;
  std::size_t channels_;
  std::vector<double> readings_;

 public:
  Slots<double> state;
};

}  // namespace edgead

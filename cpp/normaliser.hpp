// From each device's raw rows to z-scored channels and the encoder's features.
#pragma once

#include <utility>

#include "batch.hpp"
#include "calendar.hpp"
#include "columns.hpp"

namespace edgead {

struct Clock {
  double period, gap;  // seconds; 1 and infinity without a clock
  bool daily, weekly;
  Zone zone;
};

class Normaliser {
 public:
  // All that is kept of one device. Its fields are plain numbers, so that they can be stored.
  struct Device {
    double time, elapsed, age;
    double calibrated;  // rows of calibration so far, or 0
    double learns_scale, came_at_once;
    double interval;  // its usual one, in periods
    std::vector<ColumnState> columns;
    std::vector<double> centres, scales;
    int schedule;  // an index, or -1
  };

  Normaliser(std::vector<ColumnRule> rules, Clock clock, std::vector<Schedule> schedules,
             int calibration_rows)
      : rules_(std::move(rules)),
        clock_(std::move(clock)),
        schedules_(std::move(schedules)),
        calibration_rows_(calibration_rows) {
    for (const auto& rule : rules_) channels_ += std::max<std::size_t>(rule.states, 1);
    readings_.resize(channels_);
    require(clock_.zone.offsets.size() == clock_.zone.changes.size() + 1, "a zone's every offset");
    for (const auto& [channels, table, phase] : schedules_) {
      require(
          channels.empty() || (*std::max_element(channels.begin(), channels.end()) < channels_ &&
                               table.size() >= 2 * channels.size() && std::isfinite(phase)),
          "a schedule of these channels");
    }
  }

  // A device that is to `calibrate` finds its own centres and scales, and has no schedule.
  void start(Slot slot, std::vector<double> centres, std::vector<double> scales, int trained,
             bool calibrate) {
    require(slot >= 0, "a slot that is not negative");
    devices_.resize(std::max(devices_.size(), static_cast<std::size_t>(slot) + 1));
    std::vector<ColumnState> columns;
    for (const auto& rule : rules_) {
      columns.push_back({kNan, 0, 1.0 * rule.reports_on_change, 0, kNan, 0, kNan, rule.slope});
    }
    const double learns = calibrate;
    put(slot, {kNan, 0, 0, learns, learns, 0, 1, std::move(columns), std::move(centres),
               std::move(scales), calibrate ? -1 : trained});
  }

  Device& device(Slot slot) {
    require(static_cast<std::size_t>(slot) < devices_.size(), "a slot that has been started");
    return devices_[static_cast<std::size_t>(slot)];
  }

  // After a restart the rows since the checkpoint are unknown, which is not the device's gap.
  void resume(Slot slot, Device saved) {
    saved.time = kNan;
    put(slot, std::move(saved));
    forget_totals(device(slot));
  }

  // What the device does now is normal: it calibrates, and its flat lines are exempt.
  void accept(Slot slot) {
    device(slot).calibrated = 1;
    for (std::size_t c = 0; c < rules_.size(); ++c) accept_column(slot, c);
  }

  void accept_column(Slot slot, std::size_t index) {
    ColumnState& column = device(slot).columns.at(index);
    column.exempt = 1, column.level = kNan;
  }

  void run(Batch& batch, std::size_t rows) {
    require(
        rows <= batch.capacity && batch.values.width == rules_.size() && batch.z.width == channels_,
        "a batch of this normaliser's shape");
    for (std::size_t row = 0; row < rows; ++row) {
      Device& own = device(batch.slots[row]);
      require(!own.columns.empty(), "a slot that has been started");
      begin_row(own, batch, row);
      read_columns(own, batch, row);
      standardise(own, batch, row);
      write_clock(batch.wall_clocks[row], batch.features[row] + 2 * channels_);
    }
  }

 private:
  static constexpr double kUnknownState = -100;  // far from both off and on
  static constexpr double kFeatureLimit = 6;
  static constexpr double kZLimit = 1e6;  // keeps squares within a float
  static constexpr double kTrainedScaleWeight = 32;
  static constexpr double kAtOnce = 0.05, kIntervalStep = 0.3;

  void put(Slot slot, Device given) {
    require(given.columns.size() == rules_.size() && given.centres.size() == channels_ &&
                given.scales.size() == channels_,
            "a state for each column, and a centre and a scale for each channel");
    device(slot) = std::move(given);
  }

  void forget_totals(Device& own) const {
    for (std::size_t c = 0; c < rules_.size(); ++c) {
      if (rules_[c].transform == Transform::kCounter)
        own.columns[c].level = own.columns[c].former = kNan;
    }
  }

  void begin_row(Device& own, Batch& batch, std::size_t row) const {
    const double time = batch.times[row], waited = time - own.time;
    if (std::abs(waited) > clock_.gap * std::max(own.interval / 2, 1.0)) own.age = 0;
    if (own.age == 0) forget_totals(own);
    own.time = time;
    // Undated rows from a backlog arrive all at once, though they were measured a period apart.
    // The last of them was measured before it arrived, so the next is a whole period later too.
    const double periods = waited / clock_.period;
    const bool at_once = !(std::abs(periods) > kAtOnce);
    own.elapsed += at_once || (own.came_at_once != 0 && periods < 1) ? 1 : periods;
    own.came_at_once = std::abs(periods) <= kAtOnce;
    // A running median, which one outage hardly moves.
    if (periods > kAtOnce && (periods > 1.1 * own.interval || periods < own.interval / 1.1)) {
      own.interval *=
          std::exp(kIntervalStep * std::clamp(std::log(periods / own.interval), -1.0, 1.0));
    }
    if (own.calibrated > calibration_rows_) own.calibrated = own.learns_scale = 0;

    const bool warm = own.age >= kWarmUpRows, learning = own.calibrated > 0;
    batch.ages[row] = warm ? kWarmUpRows : static_cast<int>(std::max(own.age++, 0.0));
    own.calibrated += learning;
    batch.statuses[row] = !warm ? kWarming : learning ? kCalibrating : kReady;
    batch.is_scaled[row] = own.learns_scale == 0;
    batch.intervals[row] =
        own.interval > 2 || own.interval < 0.5 ? static_cast<float>(own.interval) : 1.0f;
    batch.wall_clocks[row] = clock_.zone.wall_clock(time);
  }

  void read_columns(Device& own, Batch& batch, std::size_t row) {
    for (std::size_t c = 0, channel = 0; c < rules_.size(); ++c) {
      const ColumnRule& rule = rules_[c];
      ColumnState& column = own.columns[c];
      const double value = std::isfinite(batch.values[row][c]) ? batch.values[row][c] : kNan;
      const std::size_t first = channel;
      Reading& reading = readings_[channel];
      const double scale = own.scales[channel];
      double coarser = 0;
      if (rule.states) {
        for (std::size_t s = 0; s < rule.states; ++s) {
          readings_[channel + s] = {std::isnan(value) ? kNan : value == static_cast<double>(s)};
        }
        if (value < 0) reading.amount = kUnknownState;
      } else if (rule.transform == Transform::kNone && !rule.varies && own.learns_scale == 0) {
        reading = column.stepped(value, own.centres[channel], rule);
      } else if (rule.transform == Transform::kNone) {
        coarser = column.coarser_grid(value, rule);
        reading = {value, 0, 1, std::max(coarser, rule.resolution)};
      } else if (rule.transform == Transform::kLogarithm) {
        const double positive = std::max(value, rule.low);
        reading = {std::log(positive), 0, 1, std::min(rule.resolution / positive, 1.0)};
      } else if (rule.transform == Transform::kTrend) {
        reading = column.detrended(value, own.time / clock_.period, scale, rule);
      } else if (rule.transform == Transform::kAngle) {
        reading = column.turned(value, rule);
      } else {
        reading = column.counted(value, own.elapsed, std::abs(own.centres[channel]) + scale, rule);
      }
      channel += std::max<std::size_t>(rule.states, 1);
      std::fill(batch.runs[row] + first, batch.runs[row] + channel,
                column.run_of(value, coarser, batch.intervals[row], rule));
    }
  }

  void standardise(Device& own, Batch& batch, std::size_t row) {
    if (own.learns_scale != 0) learn_scale(own);
    for (std::size_t j = 0; j < channels_; ++j)
      rescale(readings_[j], own.centres[j], own.scales[j]);
    const auto index = static_cast<std::size_t>(own.schedule);
    if (index < schedules_.size() && std::isfinite(batch.wall_clocks[row])) {
      const Schedule& schedule = schedules_[index];
      for (std::size_t place = 0; place < schedule.channels.size(); ++place) {
        const auto [centre, scale] = schedule.at(batch.wall_clocks[row], place);
        Reading& reading = readings_[schedule.channels[place]];
        rescale(reading, centre, scale);
        reading.rounding = std::max(reading.rounding, 1.0);  // a few runs set its centre
      }
    }
    float* features = batch.features[row];
    for (std::size_t j = 0; j < channels_; ++j) {
      const auto& [z, origin, unit, rounding] = readings_[j];
      batch.z[row][j] = static_cast<float>(std::clamp(z, -kZLimit, kZLimit));
      features[j] =
          std::isnan(z) ? 0 : static_cast<float>(std::clamp(z, -kFeatureLimit, kFeatureLimit));
      features[channels_ + j] = std::isnan(z);
      batch.rounding[row][j] = rounding < 2 ? static_cast<float>(rounding) : 2;
      batch.origins[row][j] = origin, batch.units[row][j] = unit;
    }
  }

  static void rescale(Reading& reading, double centre, double scale) {
    const double per_unit = 1 / scale;
    reading = {(reading.amount - centre) * per_unit, reading.origin + reading.unit * centre,
               reading.unit * scale, reading.rounding * per_unit};
  }

  void learn_scale(Device& own) const {
    const double rows = own.calibrated - 1;
    for (std::size_t j = 0; j < channels_; ++j) {
      if (std::isnan(readings_[j].amount)) continue;
      double &centre = own.centres[j], &scale = own.scales[j];
      const double limit = (rows > 2 ? 20 : kZLimit) * scale;  // a spike must not set the scale
      const double deviation = std::clamp(readings_[j].amount - centre, -limit, limit);
      centre += deviation / rows;
      const double variance = scale * scale, square = rows > 2 ? deviation * deviation : variance;
      scale = std::sqrt(variance + (square - variance) / (rows + kTrainedScaleWeight));
    }
  }

  void write_clock(double time, float* out) const {
    constexpr double kTurn = 6.283185307179586;
    for (const auto& [used, cycle] : {std::pair{clock_.daily, kDay}, {clock_.weekly, kWeek}}) {
      const bool known = used && std::isfinite(time);
      const auto angle = known ? static_cast<float>(kTurn * std::fmod(time, cycle) / cycle) : 0.0f;
      *out++ = known ? std::sin(angle) : 0;
      *out++ = known ? std::cos(angle) : 0;
    }
  }

  std::vector<ColumnRule> rules_;
  Clock clock_;
  std::vector<Schedule> schedules_;
  int calibration_rows_;
  std::size_t channels_ = 0;
  std::vector<Reading> readings_;
  std::vector<Device> devices_;
};

}  // namespace edgead

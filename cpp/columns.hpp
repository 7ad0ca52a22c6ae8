// From one column's value to the reading that is scaled and scored.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace edgead {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// This mirrors edgead.detect.stream.model.
enum class Transform { kNone, kLogarithm, kTrend, kAngle, kCounter };

struct ColumnRule {
  std::size_t states;  // 0 for a number
  Transform transform;
  bool reports_on_change;  // so it may be missing until its first change
  double resolution;       // the finest difference between values in training
  double step;             // the usual change between rows
  double rest;             // a value on which it may stay for ever, or NaN
  bool varies;             // else any value is one
  double low;    // the least that a logarithm is taken of, or where an angle's turn begins
  double turn;   // 360 for degrees
  double slope;  // a trend's change in a period
  double alpha;  // the smoothing factor of a trend's or an angle's level
};

// origin + unit * amount is the value, or its logarithm. `rounding` is the amount's least step.
struct Reading {
  double amount, origin = 0, unit = 1, rounding = 0;
};

// What a device has shown in one column. It is stored as so many doubles.
struct ColumnState {
  double last, run, exempt, grid;
  double level, level_at;  // a counter's total, or what a trend or an angle moves about; and when
  double former;           // a counter's total before it fell, or the rows that a level rests on
  // Of a constant, `level` and `former` are the lowest and the highest that it has stepped to.
  double slope;
  static constexpr std::array kFields{"last",  "run",      "exempt", "grid",
                                      "level", "level_at", "former", "slope"};

  // `usual` is a large rise for one period, and `elapsed` counts periods.
  Reading counted(double value, double elapsed, double usual, const ColumnRule& rule) {
    if (std::isnan(value)) return {kNan};
    // Over a short interval, one tick of the counter would look like a surge.
    const double periods = std::max(elapsed - level_at, 0.5);
    const bool is_back = std::abs(value - former) < std::abs(value - level);  // it fell falsely
    const double from = level;
    if (is_back || value > from) former = kNan;
    if (value < from && std::isnan(former)) former = from;
    level = value, level_at = elapsed;
    const bool is_reset =
        value < from / 2 && std::abs(value) <= std::max(kResetRises * usual * periods, from / 100);
    if (is_back || is_reset || std::isnan(from)) return {kNan};
    return {(value - from) / periods, from, periods, rule.resolution / periods};
  }

  // Holt's smoothing. A collapse hardly moves the level, so it stays in view.
  Reading detrended(double value, double now, double scale, const ColumnRule& rule) {
    if (std::isnan(value)) return {kNan};
    if (std::isnan(level) || now < level_at) level = value, former = 0;
    level += former > 0 ? slope * (std::isnan(now - level_at) ? 1 : now - level_at) : 0;
    const Reading reading{value - level, level, 1, rule.resolution};
    const double pull = std::clamp(reading.amount, -kLargestPull * scale, kLargestPull * scale);
    level += std::max(rule.alpha, 1 / ++former) * pull;
    slope += rule.alpha * rule.alpha / 4 * pull;
    level_at = now;
    return reading;
  }

  // The shorter way round from where it has lately pointed.
  Reading turned(double value, const ColumnRule& rule) {
    if (std::isnan(value)) return {kNan};
    if (std::isnan(level)) level = value, former = 0;
    level -= rule.turn * std::floor((level - rule.low) / rule.turn);
    const Reading reading{std::remainder(value - level, rule.turn), level, 1, rule.resolution};
    level += std::max(rule.alpha, 1 / ++former) * reading.amount;
    return reading;
  }

  // A constant may move on by single units, if it rests on each. All that it has been stays usual.
  Reading stepped(double value, double constant, const ColumnRule& rule) {
    if (std::isnan(level)) level = former = constant;
    const double nearest = std::clamp(value, level, former);
    const bool is_step = std::abs(value - nearest) < 1.5 * rule.resolution;
    const bool is_near = std::abs(value - constant) <= kFurthestStep * std::abs(constant);
    if (is_step && is_near && value == last && run >= kRestOnStep) {
      level = std::min(level, value), former = std::max(former, value);
    }
    return {value - nearest + constant, nearest - constant, 1, rule.resolution};
  }

  // The power of ten that divides every value so far, where that is coarser than in training.
  double coarser_grid(double value, const ColumnRule& rule) {
    const double finest = 1.5 * rule.resolution;
    if (!rule.varies) return 0;
    if (grid == 0 && std::abs(value) > 0) grid = 100;
    while (grid > finest && std::abs(value / grid - std::round(value / grid)) > 1e-6) grid /= 10;
    return grid > finest ? grid : 0;
  }

  // The periods for which the value has stayed the same, or minus the rows that it has been
  // missing.
  float run_of(double value, double coarser, double periods, const ColumnRule& rule) {
    const bool missing = std::isnan(value);
    if (missing ? !std::isnan(last) : value != last) last = value, run = exempt = 0;
    run += missing || run == 0 ? 1 : std::min(periods, 1.0);
    if (exempt != 0 || (!missing && (value == rule.rest || !rule.varies))) return 0;
    // Coarser rounding makes honest flat lines longer.
    return static_cast<float>(missing ? -run : (run - 1) / (1 + 10 * coarser / rule.step));
  }

  static constexpr double kResetRises = 10, kLargestPull = 4;
  static constexpr double kFurthestStep = 0.1, kRestOnStep = 30;
};

}  // namespace edgead

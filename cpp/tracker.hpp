// Normalises each device's residuals on two clocks and pools them into a score.
//
// The fast clock follows a residual's level and size, so that nothing alarms for ever. The slow
// clock compares the same residual with training, and reports what was absorbed as drift.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "batch.hpp"

namespace edgead {

// One way of looking at a row, which gives a residual per channel.
struct View {
  bool forecast;              // of the forecast's errors; otherwise of the values
  std::vector<float> matrix;  // symmetric and positive definite, or empty for the identity
  float smoothing;            // 1 for none
  float weight;               // in the pooled evidence
  float haste;                // times the pace at which it grows used to a residual
  std::vector<float> centre, scale;
  std::vector<float> extreme;                 // the size at which one channel alarms by itself
  std::vector<float> mean_limit, size_limit;  // of the slow averages, beyond which it drifts
};

// Per row.
struct Pace {
  std::vector<float> level;
  float habit, drift;
};

struct Thresholds {
  float pooled, lingering;
};

class Tracker {
 public:
  Tracker(std::vector<View> views, Pace pace, Thresholds thresholds)
      : views_(std::move(views)),
        pace_(std::move(pace)),
        thresholds_(thresholds),
        n_(pace_.level.size()),
        state(kDeviceCells + n_ * (kChannelRows + kViewRows * views_.size())) {
    require(n_ > 0 && !views_.empty(), "a channel and a view");
    for (const View& view : views_) {
      require(view.matrix.empty() || view.matrix.size() == n_ * n_, "a square matrix");
      for (const auto* each :
           {&view.centre, &view.scale, &view.extreme, &view.mean_limit, &view.size_limit}) {
        require(each->size() == n_, "a view with one number per channel");
      }
    }
    for (auto* each : {&gains_, &raw_, &noise_, &present_, &own_wear_, &shared_wear_, &strain_})
      each->resize(n_);
  }

  void start(Slot slot) { std::fill_n(state[slot], state.cells(), 0.0f); }

  // After a restart, the stored forecast and the encoder's window may be of rows long past.
  void resume(Slot slot) {
    state[slot][kStaleRows] = 2;
    state[slot][kShaken] = 1.5f;
  }

  void run(Batch& batch, std::size_t rows) {
    require(rows <= batch.capacity && batch.z.width == n_ &&
                batch.residuals.width == n_ * views_.size(),
            "a batch of this tracker's shape");
    for (std::size_t row = 0; row < rows; ++row) {
      float* device = state[batch.slots[row]];
      if (batch.lessons[row] == 1) begin_calibration(device, batch.flags[row]);
      if (batch.statuses[row] == kWarming) {
        std::fill_n(batch.residuals[row], batch.residuals.width, 0.0f);
        std::fill_n(batch.parts[row], batch.parts.width, 0.0f);
        batch.scores[row] = std::numeric_limits<double>::quiet_NaN();
      } else {
        score(device, batch, row);
      }
      const float* drifting = channel_row(device, kDrifting);
      std::copy_n(drifting, n_, batch.drifting[row]);
      if (std::any_of(drifting, drifting + n_, [](float d) { return d > 0; })) {
        batch.flags[row] |= kDrift;
      }
      std::copy_n(batch.forecasts[row], 2 * n_, channel_row(device, kCentre));
      device[kStaleRows] = greater(device[kStaleRows] - 1, 0.0f);
    }
  }

 private:
  enum { kLingering, kWasAnomalous, kShaken, kStaleRows, kLesson, kDeviceCells };
  enum { kCentre, kLogSpread, kDrifting, kChannelRows };
  // Variances are kept as their excess over 1, so that a state of zeros is a device as trained.
  enum { kOrigin, kVariance, kSmooth, kLevel, kHabit, kMean, kSize, kLean, kViewRows };

  struct Evidence {
    float pooled = 0, lone = 0, lasting = 0;
  };

  static constexpr float kSpreadFloor = 0.1f;
  static constexpr float kClip = 3;            // standard deviations that one row may teach
  static constexpr float kSaturation = 0.03f;  // many wrong channels outweigh one wild one
  // An average of exact zeros would decay into denormal numbers, which are slow.
  static constexpr float kNeverZero = 1e-9f;
  static constexpr float kLingeringCap = 0.8f;
  static constexpr float kReturned = 0.6f;  // of the drift limits

  float* channel_row(float* device, int row) const { return device + kDeviceCells + row * n_; }
  float* view_state(float* device, std::size_t view) const {
    return channel_row(device, kChannelRows) + view * kViewRows * n_;
  }

  // By value: compilers do not vectorise std::min and std::max, which return references.
  static float lesser(float a, float b) { return a < b ? a : b; }
  static float greater(float a, float b) { return a > b ? a : b; }
  static float clip(float value, float limit) { return lesser(greater(value, -limit), limit); }
  static float saturated(float square) { return square / std::sqrt(1 + kSaturation * square); }

  void begin_calibration(float* device, std::uint8_t& flags) const {
    std::fill(channel_row(device, kDrifting), device + state.cells(), 0.0f);
    device[kLingering] = device[kLesson] = 0;
    flags |= kChanged;
  }

  void score(float* device, Batch& batch, std::size_t row) {
    const bool calibrating = batch.statuses[row] == kCalibrating;
    device[kLesson] += calibrating;
    for (auto* sum : {&own_wear_, &shared_wear_, &strain_}) std::fill_n(sum->data(), n_, 0.0f);
    Evidence evidence;
    for (std::size_t v = 0; v < views_.size(); ++v) {
      float *cells = view_state(device, v), *scales = batch.scales[row] + v * n_;
      measure(views_[v], device, batch.z[row], batch.rounding[row], scales);
      if (views_[v].smoothing < 1) smooth(views_[v].smoothing, cells, batch, row, scales);
      if (device[kLesson] > 0) personalise(cells, calibrating ? device[kLesson] : 0, scales);
      if (!calibrating) watch(views_[v], device, cells, batch.stuck[row]);
      follow(views_[v], cells, batch.residuals[row] + v * n_, scales, evidence);
    }
    if (judge_drift(device)) batch.flags[row] |= kChanged;

    // Evidence lingers: it rises at once and fades slowly, and stays under the threshold.
    const float news = std::log(evidence.lasting + 0.1f) - device[kLingering];
    device[kLingering] += (news > 0 ? 0.4f : 0.05f) * news;
    const float lingering = std::exp(device[kLingering]);
    const float score = std::max({evidence.pooled / thresholds_.pooled, evidence.lone,
                                  kLingeringCap * lingering / (lingering + thresholds_.lingering)});
    device[kWasAnomalous] = score >= 1;
    device[kShaken] += 0.02f * (device[kWasAnomalous] - device[kShaken] + kNeverZero);
    batch.scores[row] = score;
    float* parts = batch.parts[row];
    parts[0] = evidence.pooled, parts[1] = lingering;
  }

  // Leaves in `raw_` the residuals against training, in its standard deviations.
  void measure(const View& view, float* device, const float* z, const float* rounding,
               float* scales) {
    const float *centre = channel_row(device, kCentre), *spread = channel_row(device, kLogSpread);
    float *raw = raw_.data(), *gains = gains_.data(), *noise = noise_.data();
    float* present = present_.data();
    const float trusted = view.forecast && device[kStaleRows] > 0 ? 0 : 1;
#pragma omp simd
    for (std::size_t j = 0; j < n_; ++j) present[j] = std::isnan(z[j]) ? 0 : trusted;
    if (view.forecast) {
      for (std::size_t j = 0; j < n_; ++j) gains[j] = std::exp(clip(spread[j], 8));
#pragma omp simd
      for (std::size_t j = 0; j < n_; ++j) {
        // Half trust in the forecast spread: it says when to expect more, less well how much.
        gains[j] = 1 / std::sqrt(gains[j] + kSpreadFloor);
        raw[j] = (z[j] - centre[j]) * gains[j];
        noise[j] = rounding[j] * rounding[j] * gains[j] * gains[j];
      }
    } else if (view.matrix.empty()) {
      std::fill_n(gains, n_, 1.0f);
      std::copy_n(z, n_, raw);
      for (std::size_t j = 0; j < n_; ++j) noise[j] = rounding[j] * rounding[j];
    } else {
      relate(view.matrix.data(), z, centre, rounding);
    }
    // A fault stays in the encoder's window after it ends, and spoils forecasts for that long.
    const float doubt = view.forecast && device[kWasAnomalous] == 0 ? 1 + 4 * device[kShaken] : 1;
    const float *usual = view.centre.data(), *trained = view.scale.data();
#pragma omp simd
    for (std::size_t j = 0; j < n_; ++j) {
      // Twice the variance of rounding, whose errors persist while a value moves slowly.
      const float scale = doubt * std::sqrt(trained[j] * trained[j] + noise[j] * (2.0f / 12));
      const float residual = (raw[j] - usual[j]) / scale + kNeverZero;
      raw[j] = std::isnan(residual) ? 0 : residual * present[j];
      scales[j] = scale / gains[j];
    }
  }

  void relate(const float* matrix, const float* z, const float* forecast, const float* rounding) {
    float *raw = raw_.data(), *noise = noise_.data();
    const auto add = [&](std::size_t k, float amount) {
#pragma omp simd
      for (std::size_t j = 0; j < n_; ++j) raw[j] += amount * matrix[k * n_ + j];
    };
    std::fill_n(raw, n_, 0.0f);
    std::fill_n(noise, n_, 0.0f);
    bool complete = true;
    for (std::size_t k = 0; k < n_; ++k) {
      complete &= present_[k] != 0;
      gains_[k] = matrix[k * n_ + k];
      add(k, present_[k] != 0 ? z[k] : forecast[k]);
      if (rounding[k] == 0) continue;
#pragma omp simd
      for (std::size_t j = 0; j < n_; ++j) {
        const float step = rounding[k] * matrix[k * n_ + j];
        noise[j] += step * step;
      }
    }
    // Gauss-Seidel moves each missing value to what fits the others, so that it blames none.
    for (int sweep = 0; sweep < 8 && !complete; ++sweep) {
      for (std::size_t k = 0; k < n_; ++k) {
        if (present_[k] == 0) add(k, -raw[k] / gains_[k]);
      }
    }
  }

  void smooth(float rate, float* cells, Batch& batch, std::size_t row, const float* scales) {
    const float* z = batch.z[row];
    float* means = batch.means[row];
    float *raw = raw_.data(), *present = present_.data();
    float* smoothed = cells + kSmooth * n_;
    const float *origin = cells + kOrigin * n_, *variance = cells + kVariance * n_;
    const float *level = cells + kLevel * n_, *habit = cells + kHabit * n_;
#pragma omp simd
    for (std::size_t j = 0; j < n_; ++j) {
      // Bounded, or one wild value would take hundreds of rows to fade.
      const float reach = std::abs(level[j]) + 20 * std::sqrt(1 + greater(habit[j], 0.0f));
      const float limit = std::abs(origin[j]) + reach * std::sqrt(1 + greater(variance[j], 0.0f));
      smoothed[j] += present[j] * rate * (clip(raw[j], limit) - smoothed[j]);
      means[j] = z[j] + (smoothed[j] - raw[j]) * scales[j];
      raw[j] = present[j] * smoothed[j];
    }
  }

  // A device that calibrated itself has its own baseline. `lesson` is 0 once that is settled.
  void personalise(float* cells, float lesson, float* scales) {
    float *raw = raw_.data(), *present = present_.data();
    float *origin = cells + kOrigin * n_, *variance = cells + kVariance * n_;
    const float rate = lesson > 0 ? 2 / (lesson + 1) : 0;
    const float doubt = lesson > 0 ? 1 + 50 / lesson : 1;
    if (lesson == 1) std::copy(raw_.begin(), raw_.end(), origin);
#pragma omp simd
    for (std::size_t j = 0; j < n_; ++j) {
      const float scale = std::sqrt((1 + greater(variance[j], 0.0f)) * doubt);
      const float deviation = present[j] * (raw[j] - origin[j]);
      const float taught = clip(deviation, 10 * scale);
      origin[j] += rate * taught;
      variance[j] += present[j] * rate * (taught * taught - 1 - variance[j]);
      raw[j] = deviation / scale;
      scales[j] *= scale;
    }
  }

  // The slow clock: how near each channel's slow averages are to their limits.
  void watch(const View& view, float* device, float* cells, const std::uint8_t* stuck) {
    const float *raw = raw_.data(), *present = present_.data(), *habit = cells + kHabit * n_;
    const float *mean_limit = view.mean_limit.data(), *size_limit = view.size_limit.data();
    float *mean = cells + kMean * n_, *size = cells + kSize * n_;
    float *lean = cells + kLean * n_, *strain = strain_.data();
    float* wear = (view.forecast || !view.matrix.empty() ? shared_wear_ : own_wear_).data();
    const float pace = pace_.drift;
    // A stuck sensor is not drifting too, nor is one that alarms and is not yet being absorbed.
    const float least_habit = device[kWasAnomalous] != 0 ? 3 * view.haste : -2;
#pragma omp simd
    for (std::size_t j = 0; j < n_; ++j) {
      const float rate = present[j] * (1 - stuck[j]) * (habit[j] >= least_habit ? pace : 0);
      mean[j] += rate * (clip(raw[j], kClip * mean_limit[j]) - mean[j]);
      size[j] += rate * (lesser(std::abs(raw[j]), kClip * size_limit[j]) - size[j]);
      wear[j] =
          greater(wear[j], greater(std::abs(mean[j]) / mean_limit[j], size[j] / size_limit[j]));
      // Unlike the mean, this neither pauses nor levels off, so it can rank the channels.
      lean[j] += present[j] * pace * (clip(raw[j], 300) - lean[j]);
      const float leaning = lean[j] / mean_limit[j], swollen = size[j] / size_limit[j];
      strain[j] += leaning * leaning + greater(2 * swollen - 1, 0);
    }
  }

  // Returns whether any channel began or ceased to drift.
  bool judge_drift(float* device) const {
    float* drifting = channel_row(device, kDrifting);
    bool changed = false;
    for (std::size_t j = 0; j < n_; ++j) {
      const float wear = greater(own_wear_[j], shared_wear_[j]);
      if (drifting[j] > 0 && wear < kReturned) {
        // Back at its trained level, a sensor is watched as closely as before.
        for (std::size_t v = 0; v < views_.size(); ++v) view_state(device, v)[kHabit * n_ + j] = 0;
        drifting[j] = 0;
        changed = true;
      } else if (drifting[j] == 0 && wear >= 1) {
        // One drifting sensor also moves its neighbours' relations and forecasts, but its own most.
        if (own_wear_[j] < 1 && !is_most_strained(j, drifting)) continue;
        drifting[j] = 1 + strain_[j];
        changed = true;
      }
    }
    return changed;
  }

  // A channel that is known to drift explains any strain that is not clearly above its own.
  bool is_most_strained(std::size_t channel, const float* drifting) const {
    for (std::size_t j = 0; j < n_; ++j) {
      if ((drifting[j] > 0 ? 3 : 1) * strain_[j] > strain_[channel]) return false;
    }
    return true;
  }

  // The fast clock.
  void follow(const View& view, float* cells, float* residuals, float* scales, Evidence& evidence) {
    float *raw = raw_.data(), *present = present_.data();
    const float *extreme = view.extreme.data(), *level_pace = pace_.level.data();
    const float habit_pace = view.haste * pace_.habit;
    float *level = cells + kLevel * n_, *habit = cells + kHabit * n_;
#pragma omp simd
    for (std::size_t j = 0; j < n_; ++j) {
      // All from the trained level to the recent one is normal, so a repair raises no alarm.
      const float moved = present[j] * (raw[j] - level[j]);
      const float residual = present[j] * (raw[j] - lesser(greater(raw[j], lesser(level[j], 0)),
                                                           greater(level[j], 0)));
      const float variance = 1 + greater(habit[j], 0.0f), scale = std::sqrt(variance);
      const float square = residual * residual;
      level[j] += level_pace[j] * clip(moved, kClip * scale);
      habit[j] +=
          present[j] * habit_pace * (lesser(square, kClip * kClip * variance) - 1 - habit[j]);
      residuals[j] = residual / scale;
      scales[j] *= scale;
      raw[j] = square;
    }
    float lone = 0, pooled = 0, lasting = 0;
#pragma omp simd reduction(max : lone)
    for (std::size_t j = 0; j < n_; ++j) {
      lone = greater(lone, std::abs(residuals[j]) / extreme[j]);
    }
    const std::size_t weighed = view.weight > 0 ? n_ : 0;
#pragma omp simd reduction(+ : pooled, lasting)
    for (std::size_t j = 0; j < weighed; ++j) {
      pooled += saturated(residuals[j] * residuals[j]);
      lasting += saturated(raw[j]);
    }
    evidence.lone = greater(evidence.lone, lone);
    evidence.pooled += view.weight * pooled;
    evidence.lasting += view.weight * lasting;
  }

  std::vector<View> views_;
  Pace pace_;
  Thresholds thresholds_;
  std::size_t n_;  // channels
  // Work space for one row. Wear is shared in the views where other channels can cause it.
  std::vector<float> gains_, raw_, noise_, present_, own_wear_, shared_wear_, strain_;

 public:
  Slots<float> state;
};

}  // namespace edgead

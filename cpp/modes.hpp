// A record's cells weighed against the operating modes of normal rows: the encoder's evidence.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <stdexcept>
#include <utility>
#include <vector>

#include "wide_loops.hpp"

namespace edgead {

// In each mode, numbers are one Gaussian and each token has its own chance.
class Modes {
 public:
  using Floats = std::vector<float>;

  // Of a cell: how much better its row fits without it, its deviation, and its number.
  static constexpr std::size_t kEvidence = 3;
  // Of a row: its negative log-likelihood, then the length of each kind of evidence.
  static constexpr std::size_t kSignals = 1 + kEvidence;

  // Flattened from (modes), (modes, columns), (modes, columns, columns) and (tokens, modes).
  Modes(Floats log_weights, Floats means, Floats precisions, Floats log_chances)
      : log_weights_(std::move(log_weights)),
        means_(std::move(means)),
        precisions_(std::move(precisions)),
        log_chances_(std::move(log_chances)),
        modes_(log_weights_.size()),
        columns_(modes_ ? means_.size() / modes_ : 0) {
    if (!columns_ || means_.size() != modes_ * columns_ ||
        precisions_.size() != means_.size() * columns_ || log_chances_.size() % modes_) {
      throw std::invalid_argument("the mixture's arrays do not agree in shape");
    }
    fits.resize(modes_);
    deviations.resize(means_.size());
    offsets_.resize(columns_);
    reliefs_.resize(columns_);
    usual_.resize(columns_);
    for (std::size_t i = 0; i < means_.size(); ++i) {
      spreads.push_back(1 / std::sqrt(precisions_[i * columns_ + i % columns_]));
    }
  }

  std::size_t columns() const { return columns_; }

  // One row. Evidence is written as its asinh, so that a wild cell cannot swamp the encoder.
  void weigh(const std::int64_t* tokens, const float* numbers, float* evidence, double* signals) {
    for (std::size_t c = 0; c < columns_; ++c) {
      if (static_cast<std::size_t>(tokens[c]) >= log_chances_.size() / modes_) {
        throw std::out_of_range("a token is not in the mixture's vocabulary");
      }
    }
    for (std::size_t mode = 0; mode < modes_; ++mode) fit(mode, tokens, numbers);
    const float best = *std::max_element(fits.begin(), fits.end());
    float total = 0;
    std::fill(reliefs_.begin(), reliefs_.end(), std::numeric_limits<float>::lowest());
    std::fill(usual_.begin(), usual_.end(), 0.0f);
    for (std::size_t mode = 0; mode < modes_; ++mode) {
      const float behind = fits[mode] - best, weight = behind > -30 ? std::exp(behind) : 0;
      const float* deviation = &deviations[mode * columns_];
      total += weight;
      for (std::size_t c = 0; c < columns_; ++c) {
        const float gain = deviation[c] * deviation[c] / 2 - log_chance(tokens[c], mode);
        reliefs_[c] = std::max(reliefs_[c], behind + gain);
        usual_[c] += weight * deviation[c];
      }
    }
    const float log_total = std::log(total);
    double squares[kEvidence] = {};
    for (std::size_t c = 0; c < columns_; ++c) {
      const float cell[kEvidence] = {reliefs_[c] - log_total, usual_[c] / total, numbers[c]};
      for (std::size_t kind = 0; kind < kEvidence; ++kind) {
        squares[kind] += double{cell[kind]} * cell[kind];
        *evidence++ = std::asinh(cell[kind]);
      }
    }
    signals[0] = -(best + log_total);
    for (std::size_t kind = 0; kind < kEvidence; ++kind) {
      signals[1 + kind] = std::sqrt(squares[kind]);
    }
  }

  Floats spreads;     // (modes, columns): a number's standard deviation given the rest of its row
  Floats fits;        // (modes): the last row's log-likelihood
  Floats deviations;  // (modes, columns): how many spreads its numbers were from the expected

 private:
  float log_chance(std::int64_t token, std::size_t mode) const {
    return log_chances_[static_cast<std::size_t>(token) * modes_ + mode];
  }

  EDGEAD_WIDE_LOOPS void fit(std::size_t mode, const std::int64_t* tokens, const float* numbers) {
    const std::size_t first = mode * columns_;
    float* pulls = &deviations[first];
    std::fill_n(pulls, columns_, 0.0f);
    for (std::size_t i = 0; i < columns_; ++i) {
      const float offset = offsets_[i] = numbers[i] - means_[first + i];
      if (offset == 0) continue;  // as in every state column
      const float* precision = &precisions_[(first + i) * columns_];
      for (std::size_t j = 0; j < columns_; ++j) pulls[j] += offset * precision[j];
    }
    float likelihood = log_weights_[mode];
    for (std::size_t c = 0; c < columns_; ++c) {
      likelihood += log_chance(tokens[c], mode) - offsets_[c] * pulls[c] / 2;
      pulls[c] *= spreads[first + c];
    }
    fits[mode] = likelihood;
  }

  Floats log_weights_, means_, precisions_, log_chances_;
  std::size_t modes_, columns_;
  Floats offsets_, reliefs_, usual_;
};

}  // namespace edgead

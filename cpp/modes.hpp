// A record's cells weighed against the operating modes of normal rows: the encoder's evidence.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <functional>
#include <stdexcept>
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
  Modes(const Floats& log_weights, const Floats& means, const Floats& precisions,
        const Floats& log_chances)
      : modes_(log_weights.size()), columns_(modes_ ? means.size() / modes_ : 0) {
    if (!columns_ || means.size() != modes_ * columns_ ||
        precisions.size() != means.size() * columns_ || log_chances.size() % modes_) {
      throw std::invalid_argument("the mixture's arrays do not agree in shape");
    }
    tokens_ = log_chances.size() / modes_;
    fits.resize(modes_);
    deviations.resize(means.size());
    reliefs_.resize(columns_);
    usual_.resize(columns_);
    blocks_.resize((modes_ + kLanes - 1) / kLanes, Block(columns_, tokens_));
    for (std::size_t mode = 0; mode < modes_; ++mode) {
      Block& block = blocks_[mode / kLanes];
      const std::size_t lane = mode % kLanes;
      block.log_weights[lane] = log_weights[mode];
      for (std::size_t i = 0, pair = 0; i < columns_; ++i) {
        const float* precision = &precisions[(mode * columns_ + i) * columns_];
        block.means[i][lane] = means[mode * columns_ + i];
        spreads.push_back(block.spreads[i][lane] = 1 / std::sqrt(precision[i]));
        for (std::size_t j = 0; j <= i; ++j) block.precisions[pair++][lane] = precision[j];
      }
      for (std::size_t token = 0; token < tokens_; ++token) {
        block.log_chances[token][lane] = log_chances[token * modes_ + mode];
      }
    }
  }

  std::size_t columns() const { return columns_; }

  // One row. Evidence is written as its asinh, so that a wild cell cannot swamp the encoder.
  void weigh(const std::int64_t* tokens, const float* numbers, float* evidence, double* signals) {
    for (std::size_t c = 0; c < columns_; ++c) {
      if (static_cast<std::size_t>(tokens[c]) >= tokens_) {
        throw std::out_of_range("a token is not in the mixture's vocabulary");
      }
    }
    float best = kNever, total = 0;
    for (Block& block : blocks_) best = std::max(best, fit(block, tokens, numbers));
    std::fill(reliefs_.begin(), reliefs_.end(), kNever);
    std::fill(usual_.begin(), usual_.end(), 0.0f);
    for (const Block& block : blocks_) total += gather(block, tokens, best);
    const float log_total = std::log(total);
    double squares[kEvidence] = {};
    for (std::size_t c = 0; c < columns_; ++c) {
      const float cell[kEvidence] = {reliefs_[c] - log_total, usual_[c] / total, numbers[c]};
      for (std::size_t kind = 0; kind < kEvidence; ++kind) {
        const float size = std::abs(cell[kind]);
        squares[kind] += double{size} * size;
        // A third of the time of std::asinh, whose care for tiny values is not needed.
        *evidence++ = std::copysign(std::log(size + std::sqrt(size * size + 1)), cell[kind]);
      }
    }
    signals[0] = -(best + log_total);
    for (std::size_t kind = 0; kind < kEvidence; ++kind) {
      signals[1 + kind] = std::sqrt(squares[kind]);
    }
  }

  // Fills `fits` and `deviations` for the last row.
  void publish() {
    for (std::size_t mode = 0; mode < modes_; ++mode) {
      const Block& block = blocks_[mode / kLanes];
      fits[mode] = block.fits[mode % kLanes];
      for (std::size_t c = 0; c < columns_; ++c) {
        deviations[mode * columns_ + c] = block.deviations[c][mode % kLanes];
      }
    }
  }

  Floats spreads;     // (modes, columns): a number's standard deviation given the rest of its row
  Floats fits;        // (modes): the row's log-likelihood
  Floats deviations;  // (modes, columns): how many spreads its numbers are from the expected

 private:
  // Modes lie side by side, so that each instruction serves several.
  static constexpr std::size_t kLanes = 16;
  using Lanes = std::array<float, kLanes>;
  static constexpr float kNever = -1e30f;

  struct Block {
    Block(std::size_t columns, std::size_t tokens)
        : means(columns),
          spreads(columns),
          precisions(columns * (columns + 1) / 2),
          log_chances(tokens),
          offsets(columns),
          deviations(columns) {
      log_weights.fill(kNever);  // of a lane without a mode
    }

    Lanes log_weights, fits{};
    std::vector<Lanes> means, spreads;
    std::vector<Lanes> precisions;  // the lower triangle
    std::vector<Lanes> log_chances, offsets, deviations;
  };

  // Returns the best of the block's fits.
  EDGEAD_WIDE_LOOPS float fit(Block& block, const std::int64_t* tokens, const float* numbers) {
    const Lanes* precision = block.precisions.data();
    Lanes *offsets = block.offsets.data(), *pulls = block.deviations.data();
    for (std::size_t i = 0; i < columns_; ++i, ++precision) {
      Lanes offset, pull{};
#pragma omp simd
      for (std::size_t m = 0; m < kLanes; ++m) offset[m] = numbers[i] - block.means[i][m];
      for (std::size_t j = 0; j < i; ++j, ++precision) {
#pragma omp simd
        for (std::size_t m = 0; m < kLanes; ++m) {
          pull[m] += offsets[j][m] * (*precision)[m];
          pulls[j][m] += offset[m] * (*precision)[m];
        }
      }
#pragma omp simd
      for (std::size_t m = 0; m < kLanes; ++m) pulls[i][m] = pull[m] + offset[m] * (*precision)[m];
      offsets[i] = offset;
    }
    Lanes sums = block.log_weights;
    for (std::size_t c = 0; c < columns_; ++c) {
      const Lanes &log_chance = block.log_chances[tokens[c]], &spread = block.spreads[c];
#pragma omp simd
      for (std::size_t m = 0; m < kLanes; ++m) {
        sums[m] += log_chance[m] - offsets[c][m] * pulls[c][m] / 2;
        pulls[c][m] *= spread[m];
      }
    }
    block.fits = sums;
    return *std::max_element(sums.begin(), sums.end());
  }

  // Adds the block's part to each cell's evidence. Returns its likelihood, in units of the `best`.
  EDGEAD_WIDE_LOOPS float gather(const Block& block, const std::int64_t* tokens, float best) {
    Lanes behind, weights;
    float total = 0;
    for (std::size_t m = 0; m < kLanes; ++m) {
      behind[m] = block.fits[m] - best;
      total += weights[m] = behind[m] > -30 ? std::exp(behind[m]) : 0;
    }
    for (std::size_t c = 0; c < columns_; ++c) {
      const Lanes &log_chance = block.log_chances[tokens[c]], &deviation = block.deviations[c];
      Lanes reliefs, parts;
#pragma omp simd
      for (std::size_t m = 0; m < kLanes; ++m) {
        reliefs[m] = behind[m] + (deviation[m] * deviation[m] / 2 - log_chance[m]);
        parts[m] = weights[m] * deviation[m];
      }
      reliefs_[c] =
          std::max(reliefs_[c], fold(reliefs, [](float a, float b) { return a > b ? a : b; }));
      usual_[c] += fold(parts, std::plus<float>{});
    }
    return total;
  }

  // In halves, which vectorises and rounds alike on every processor.
  template <std::size_t kCount, typename Join>
  static float fold(const std::array<float, kCount>& lanes, Join join) {
    std::array<float, kCount / 2> half;
    for (std::size_t m = 0; m < half.size(); ++m) half[m] = join(lanes[m], lanes[m + half.size()]);
    if constexpr (kCount == 2) {
      return half[0];
    } else {
      return fold(half, join);
    }
  }

  std::size_t modes_, columns_, tokens_;
  std::vector<Block> blocks_;
  Floats reliefs_, usual_;
};

}  // namespace edgead

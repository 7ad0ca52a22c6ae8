// The record tokenizer's vocabulary: from a cell's value to its [column:value] token.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <stdexcept>
#include <utility>
#include <vector>

namespace edgead {

// Each column owns a run of tokens: one per known value, then OOV, then blank.
class Vocabulary {
 public:
  Vocabulary(std::vector<std::vector<double>> known, std::vector<double> tolerances)
      : known_(std::move(known)), tolerances_(std::move(tolerances)), offsets_{0} {
    if (known_.size() != tolerances_.size()) {
      throw std::invalid_argument("expected one tolerance per column");
    }
    for (const auto& values : known_) {
      const auto finite = [](double value) { return std::isfinite(value); };
      if (!std::all_of(values.begin(), values.end(), finite) ||
          !std::is_sorted(values.begin(), values.end())) {
        throw std::invalid_argument("a column's known values must be finite and sorted");
      }
      offsets_.push_back(offsets_.back() + static_cast<std::int64_t>(values.size()) + 2);
    }
  }

  std::size_t columns() const { return known_.size(); }

  // Each column's first token, then the size of the vocabulary.
  const std::vector<std::int64_t>& offsets() const { return offsets_; }

  // The nearest known value's token if that is within the tolerance. A tie goes to the lower.
  std::int64_t token(std::size_t column, double value) const {
    const std::int64_t blank = offsets_[column + 1] - 1, oov = blank - 1;
    const auto& values = known_[column];
    if (std::isnan(value)) return blank;
    if (values.empty()) return oov;
    auto nearest = std::lower_bound(values.begin(), values.end(), value);
    if (nearest == values.end() ||
        (nearest != values.begin() && value - nearest[-1] <= *nearest - value)) {
      --nearest;
    }
    const bool close = std::abs(*nearest - value) <= tolerances_[column];
    return close ? offsets_[column] + (nearest - values.begin()) : oov;
  }

 private:
  std::vector<std::vector<double>> known_;
  std::vector<double> tolerances_;
  std::vector<std::int64_t> offsets_;
};

}  // namespace edgead

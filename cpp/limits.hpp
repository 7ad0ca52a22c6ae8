// How far a record lies beyond the limits that normal rows kept.
#pragma once

#include <cmath>
#include <cstdint>
#include <stdexcept>
#include <utility>
#include <vector>

namespace edgead {

// The arrays are those of `edgead.explain.limits.Limits`, flattened.
class LimitChecker {
 public:
  static constexpr std::size_t kTerms = 3;
  enum Field : std::size_t {
    kIsProduct = 2 * kTerms,
    kBy,
    kFirstToken,
    kFirstGroup,
    kGroups,
    kFields
  };
  enum TailField : std::size_t { kEdge, kStart, kScale, kCount, kRarity, kTailFields };

  LimitChecker(std::vector<std::int64_t> rules, std::vector<double> tails, std::size_t columns)
      : rules_(std::move(rules)), tails_(std::move(tails)), columns_(columns) {
    const auto groups = static_cast<std::int64_t>(tails_.size() / (2 * kTailFields));
    const auto within = [](std::int64_t value, std::int64_t low, std::int64_t high) {
      return low <= value && value <= high;
    };
    const auto last = static_cast<std::int64_t>(columns) - 1;
    bool agree = rules_.size() % kFields == 0;
    for (std::size_t first = 0; agree && first < rules_.size(); first += kFields) {
      const std::int64_t* rule = &rules_[first];
      agree = within(rule[kBy], -1, last) && within(rule[kFirstGroup], 0, groups) &&
              within(rule[kGroups], 1, groups - rule[kFirstGroup]);
      for (std::size_t term = 0; term < kTerms; ++term) agree &= within(rule[term], 0, last);
    }
    if (!agree) throw std::invalid_argument("the limits' arrays do not agree in shape");
  }

  std::size_t columns() const { return columns_; }
  std::size_t rules() const { return rules_.size() / kFields; }

  // Each rule's surprise: -log of the chance that a normal row lies so far out. 0 short of a tail.
  void check(const double* values, const std::int64_t* tokens, double* surprises) const {
    for (std::size_t first = 0; first < rules_.size(); first += kFields) {
      const std::int64_t* rule = &rules_[first];
      double& surprise = *surprises++ = 0;
      const std::int64_t group = rule[kBy] < 0 ? 0 : tokens[rule[kBy]] - rule[kFirstToken];
      if (group < 0 || group >= rule[kGroups]) continue;
      const double amount = quantity(rule, values);
      for (int side = 0; side < 2; ++side) {
        const double* tail = &tails_[(2 * (rule[kFirstGroup] + group) + side) * kTailFields];
        const double beyond = (side ? amount - tail[kStart] : tail[kStart] - amount) / tail[kScale];
        // An exponential tail whose scale is known from only so many rows. NaN fails the test.
        if (beyond > 0) {
          surprise = tail[kRarity] +
                     tail[kCount] * std::log1p(std::fmin(beyond, kFarthest) / tail[kCount]);
        }
      }
    }
  }

 private:
  static constexpr double kFarthest = 1e12;

  static double quantity(const std::int64_t* rule, const double* values) {
    double amount = rule[kIsProduct] ? 1 : 0;
    for (std::size_t term = 0; term < kTerms; ++term) {
      const double value = values[rule[term]];
      const std::int64_t sign = rule[kTerms + term];
      if (!sign) break;
      if (std::isinf(value)) return NAN;  // a blank
      if (rule[kIsProduct]) {
        amount = sign > 0 ? amount * value : amount / value;
      } else {
        amount = sign > 0 ? amount + value : amount - value;
      }
    }
    return amount;
  }

  std::vector<std::int64_t> rules_;
  std::vector<double> tails_;
  std::size_t columns_;
};

}  // namespace edgead

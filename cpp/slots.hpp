// Per-device state: a fixed number of cells for each slot, all zero until they are written.
#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

namespace edgead {

using Slot = std::int32_t;

inline void require(bool holds, const char* expectation) {
  if (!holds) throw std::invalid_argument(std::string("expected ") + expectation);
}

template <typename Cell>
class Slots {
 public:
  static constexpr Slot kLimit = 1 << 24;

  explicit Slots(std::size_t cells) : cells_(cells) {}

  std::size_t cells() const { return cells_; }

  // Each slot is its own allocation, so adding a device never copies the others.
  Cell* operator[](Slot slot) {
    require(slot >= 0 && slot < kLimit, "a slot from 0 to 2^24");
    const auto index = static_cast<std::size_t>(slot);
    if (index >= slots_.size()) slots_.resize(index + 1);
    if (slots_[index].empty()) slots_[index].resize(cells_);
    return slots_[index].data();
  }

 private:
  std::size_t cells_;
  std::vector<std::vector<Cell>> slots_;
};

}  // namespace edgead

// Each device's latest attention entries, so that a new sample costs one token, not a window.
#pragma once

#include <algorithm>

#include "slots.hpp"

namespace edgead {

class Ring {
 public:
  Ring(std::size_t length, std::size_t width)
      : length_(length), width_(width), entries_(length * width), oldest_(1) {
    require(length > 0 && width > 0, "a positive length and width");
  }

  std::size_t length() const { return length_; }
  std::size_t width() const { return width_; }

  void clear(Slot slot) { std::fill_n(entries_[slot], entries_.cells(), 0.0f); }

  // Copies (length, width) cells, oldest first. Entries never written are zero.
  void read(Slot slot, float* out) {
    const float* cells = entries_[slot];
    std::rotate_copy(cells, cells + *oldest_[slot] * width_, cells + entries_.cells(), out);
  }

  void append(Slot slot, const float* entries, std::size_t count) {
    float* cells = entries_[slot];
    std::size_t& oldest = *oldest_[slot];
    for (std::size_t i = 0; i < count; ++i) {
      std::copy_n(entries + i * width_, width_, cells + oldest * width_);
      oldest = oldest + 1 == length_ ? 0 : oldest + 1;
    }
  }

 private:
  std::size_t length_, width_;
  Slots<float> entries_;
  Slots<std::size_t> oldest_;
};

}  // namespace edgead

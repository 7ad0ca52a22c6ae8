// The firmware's own codec, for the gateway and the bridge. Whatever it refuses is a ValueError.
#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <array>
#include <charconv>
#include <cmath>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <variant>
#include <vector>

#include "edgead.h"

namespace edgead::frames {

namespace py = pybind11;

using Buffer = std::array<std::uint8_t, EDGEAD_READINGS_SIZE(EDGEAD_MAX_COLUMNS)>;
using Decimal = std::pair<std::int32_t, std::uint8_t>;
using Alert = std::tuple<std::uint8_t, std::uint8_t, std::uint8_t, std::uint32_t, float>;

inline const std::uint8_t* data(std::string_view bytes) {
  return reinterpret_cast<const std::uint8_t*>(bytes.data());
}

inline py::bytes head(const Buffer& buffer, std::size_t length) {
  return {reinterpret_cast<const char*>(buffer.data()), length};
}

inline void check(edgead_status_t status) {
  switch (status) {
    case EDGEAD_OK:
      return;
    case EDGEAD_DAMAGED:
      throw py::value_error("the frame is damaged or cut short");
    case EDGEAD_OTHER_VERSION:
      throw py::value_error("the frame is of another version; upgrade edgead or the firmware");
    case EDGEAD_NOT_MINE:
      throw py::value_error("the frame is not an alert for this device and schema");
    default:
      throw py::value_error("a device name, column or value is beyond the limits of a frame");
  }
}

inline edgead_frame_t unpack(std::string_view bytes) {
  edgead_frame_t frame;
  check(edgead_unpack(data(bytes), bytes.size(), &frame));
  return frame;
}

inline py::str device_of(const edgead_frame_t& frame) {
  return {reinterpret_cast<const char*>(frame.device), frame.device_length};
}

// 21.3f becomes 21.3, not 21.299999237: the number that a log of the same sensor holds.
inline double widen(float number) {
  if (!std::isfinite(number)) return number;
  std::array<char, 32> text{};
  std::to_chars(text.data(), &text.back(), number, std::chars_format::scientific);
#ifdef __cpp_lib_to_chars
  double wide = number;
  std::from_chars(text.data(), &text.back(), wide);
  return wide;
#else  // libc++ came late to from_chars
  return PyOS_string_to_double(text.data(), nullptr, nullptr);
#endif
}

inline py::object to_python(const edgead_value_t& value) {
  switch (value.type) {
    case EDGEAD_STATE:
      return py::int_(value.state);
    case EDGEAD_FLOAT:
      return py::float_(widen(value.number));
    case EDGEAD_DECIMAL:
      return py::float_(value.digits / std::pow(10.0, value.places));
    default:
      return py::none();
  }
}

inline py::tuple header(std::string_view bytes) {
  const auto frame = unpack(bytes);
  return py::make_tuple(frame.schema, device_of(frame), frame.sequence,
                        frame.layout == EDGEAD_ALERT);
}

inline py::tuple unpack_readings(std::string_view bytes) {
  auto frame = unpack(bytes);
  if (frame.layout == EDGEAD_ALERT) throw py::value_error("the frame is an alert, not readings");
  std::optional<double> time;
  if (frame.layout == EDGEAD_TIMED_READINGS) time = frame.seconds + frame.milliseconds / 1e3;
  py::list values;
  for (edgead_value_t value; edgead_next_value(&frame, &value);) values.append(to_python(value));
  return py::make_tuple(frame.schema, device_of(frame), time, values);
}

inline py::bytes to_wire(std::string_view frame) {
  std::string wire;
  const auto write = [](void* out, std::uint8_t byte) {
    static_cast<std::string*>(out)->push_back(static_cast<char>(byte));
  };
  edgead_send(data(frame), frame.size(), write, &wire);
  return wire;
}

inline py::bytes from_wire(std::string_view between_zeros) {
  Buffer buffer;
  edgead_receiver_t receiver;
  edgead_receiver_init(&receiver, buffer.data(), buffer.size());
  for (const char byte : between_zeros) edgead_receive(&receiver, static_cast<std::uint8_t>(byte));
  return head(buffer, edgead_receive(&receiver, 0));
}

// An edgead_node_t with the name and buffer that it points to.
class Node {
 public:
  using Value = std::variant<std::monostate, std::uint16_t, float, Decimal>;

  Node(std::string device, std::uint32_t schema, std::uint8_t columns)
      : device_(std::move(device)) {
    check(edgead_init(&node_, device_.c_str(), schema, columns, buffer_.data(), buffer_.size()));
  }
  Node(const Node&) = delete;

  py::bytes pack_readings(const std::vector<Value>& values,
                          std::optional<std::pair<std::uint32_t, std::uint16_t>> time) {
    if (values.size() > EDGEAD_MAX_COLUMNS) check(EDGEAD_BAD_ARGUMENT);
    time ? edgead_begin_at(&node_, time->first, time->second) : edgead_begin(&node_);
    for (std::uint8_t column = 0; column < values.size(); ++column) {
      if (const auto* state = std::get_if<std::uint16_t>(&values[column])) {
        check(edgead_put_state(&node_, column, *state));
      } else if (const auto* number = std::get_if<float>(&values[column])) {
        check(edgead_put_float(&node_, column, *number));
      } else if (const auto* decimal = std::get_if<Decimal>(&values[column])) {
        check(edgead_put_decimal(&node_, column, decimal->first, decimal->second));
      }
    }
    return head(buffer_, edgead_finish(&node_));
  }

  py::bytes pack_alert(const Alert& fields) {
    const auto [event, kind, open, cause, score] = fields;
    const edgead_alert_t alert{event, kind, open, cause, score};
    return head(buffer_, edgead_pack_alert(&node_, &alert));
  }

  Alert unpack_alert(std::string_view bytes) const {
    edgead_alert_t alert;
    check(edgead_unpack_alert(&node_, data(bytes), bytes.size(), &alert));
    return {alert.event, alert.kind, alert.open, alert.cause, alert.score};
  }

 private:
  std::string device_;
  Buffer buffer_;
  edgead_node_t node_;
};

}  // namespace edgead::frames

inline void bind_frames(pybind11::module_& module) {
  using namespace edgead::frames;
  using namespace pybind11::literals;

  module.attr("FRAME_MAGIC") = EDGEAD_MAGIC;
  module.attr("FRAME_MAX_COLUMNS") = EDGEAD_MAX_COLUMNS;
  module.attr("FRAME_MAX_BYTES") = Buffer().size();
  module.def("frame_header", &header, "frame"_a);
  module.def("unpack_readings", &unpack_readings, "frame"_a);
  module.def("frame_to_wire", &to_wire, "frame"_a);
  module.def("frame_from_wire", &from_wire, "between_zeros"_a);
  py::class_<Node>(module, "FrameNode")
      .def(py::init<std::string, std::uint32_t, std::uint8_t>(), "device"_a, "schema"_a,
           "columns"_a = 0)
      .def("pack_readings", &Node::pack_readings, "values"_a, "time"_a = py::none())
      .def("pack_alert", &Node::pack_alert, "alert"_a)
      .def("unpack_alert", &Node::unpack_alert, "frame"_a);
}

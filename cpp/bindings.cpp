// What Python sees of the core. Shapes are checked here, and long loops let go of the GIL.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <optional>

#include "frame_bindings.hpp"
#include "normaliser.hpp"
#include "record_bindings.hpp"
#include "ring.hpp"
#include "tracker.hpp"
#include "vocabulary.hpp"

namespace py = pybind11;
using namespace py::literals;

namespace edgead {
namespace {

template <typename Cell>
using Array = py::array_t<Cell, py::array::c_style>;
using Floats = std::vector<float>;

std::size_t extent(const py::array& array, int axis) {
  return static_cast<std::size_t>(array.shape(axis));
}

// Handing the GIL over costs more than a few rows do.
class Unlocked {
 public:
  explicit Unlocked(std::size_t rows) {
    if (rows > 16) released_.emplace();
  }

 private:
  std::optional<py::gil_scoped_release> released_;
};

template <typename Cell>
Array<Cell> view_of(std::vector<Cell>& cells, py::handle owner) {
  return Array<Cell>(static_cast<py::ssize_t>(cells.size()), cells.data(), owner);
}

template <typename Cell>
Array<Cell> view_of(Table<Cell>& table, py::handle owner) {
  return Array<Cell>({table.cells.size() / table.width, table.width}, table.cells.data(), owner);
}

void bind_batch(py::module_& module) {
  py::class_<Batch> batch(module, "Batch");
  batch.def(
      py::init([](std::size_t rows, std::size_t columns, std::size_t channels, std::size_t views) {
        require(rows && columns && channels && views, "positive sizes");
        return Batch(rows, columns, channels, views);
      }),
      "rows"_a, "columns"_a, "channels"_a, "views"_a);
  const auto expose = [&](const char* name, auto member) {
    batch.def_property_readonly(
        name, [member](py::object self) { return view_of(self.cast<Batch&>().*member, self); });
  };
  expose("values", &Batch::values);
  expose("times", &Batch::times);
  expose("slots", &Batch::slots);
  expose("z", &Batch::z);
  expose("rounding", &Batch::rounding);
  expose("origins", &Batch::origins);
  expose("units", &Batch::units);
  expose("features", &Batch::features);
  expose("stuck", &Batch::stuck);
  expose("ages", &Batch::ages);
  expose("lessons", &Batch::lessons);
  expose("statuses", &Batch::statuses);
  expose("flags", &Batch::flags);
  expose("forecasts", &Batch::forecasts);
  expose("residuals", &Batch::residuals);
  expose("scales", &Batch::scales);
  expose("means", &Batch::means);
  expose("drifting", &Batch::drifting);
  expose("parts", &Batch::parts);
  expose("scores", &Batch::scores);
  batch.def(
      "verdict",
      [](const Batch& self, std::size_t row) {
        return std::tuple{self.scores.at(row), self.statuses.at(row), self.flags.at(row)};
      },
      "row"_a);
}

// What the normaliser and the tracker share: they run over a batch and keep state per device.
template <typename Stage>
py::class_<Stage> bind_stage(py::module_& module, const char* name) {
  using Cell = std::remove_pointer_t<decltype(std::declval<Stage>().state[0])>;
  return py::class_<Stage>(module, name)
      .def(
          "run",
          [](Stage& self, Batch& batch, std::size_t rows) {
            const Unlocked unlocked(rows);
            self.run(batch, rows);
          },
          "batch"_a, "rows"_a)
      .def(
          "state",
          [](Stage& self, Slot slot) {
            return Array<Cell>(static_cast<py::ssize_t>(self.state.cells()), self.state[slot]);
          },
          "slot"_a)
      .def(
          "resume",
          [](Stage& self, Slot slot, const Array<Cell>& state) {
            require(state.ndim() == 1 && extent(state, 0) == self.state.cells(),
                    "a state of this model's size");
            std::copy_n(state.data(), self.state.cells(), self.state[slot]);
            self.resume(slot);
          },
          "slot"_a, "state"_a);
}

void bind_normaliser(py::module_& module) {
  py::class_<ColumnRule>(module, "ColumnRule")
      .def(py::init<std::size_t, bool, bool, double, double, double, double, double>(),
           py::kw_only(), "states"_a, "counter"_a, "speaks_on_change"_a, "resolution"_a, "step"_a,
           "rest"_a, "flat_limit"_a, "missing_limit"_a);
  py::class_<Clock>(module, "Clock")
      .def(py::init<double, double, bool, bool>(), "period"_a, "gap"_a, "daily"_a, "weekly"_a);
  bind_stage<Normaliser>(module, "Normaliser")
      .def(py::init<std::vector<ColumnRule>, Clock, int>(), "rules"_a, "clock"_a,
           "calibration_rows"_a)
      .def("start", &Normaliser::start, "slot"_a, "centre"_a, "scale"_a, "calibrate"_a)
      .def("accept", &Normaliser::accept, "slot"_a);
}

void bind_tracker(py::module_& module) {
  py::class_<View>(module, "View")
      .def(py::init<bool, Floats, float, float, float, Floats, Floats, Floats, Floats, Floats>(),
           py::kw_only(), "forecast"_a, "matrix"_a, "smoothing"_a, "weight"_a, "haste"_a,
           "centre"_a, "scale"_a, "extreme"_a, "mean_limit"_a, "size_limit"_a);
  py::class_<Pace>(module, "Pace")
      .def(py::init<Floats, float, float>(), "level"_a, "habit"_a, "drift"_a);
  py::class_<Thresholds>(module, "Thresholds")
      .def(py::init<float, float>(), "pooled"_a, "lingering"_a);
  bind_stage<Tracker>(module, "Tracker")
      .def(py::init<std::vector<View>, Pace, Thresholds>(), "views"_a, "pace"_a, "thresholds"_a)
      .def("start", &Tracker::start, "slot"_a);
}

void check_entries(const Ring& ring, const Array<Slot>& slots, const Array<float>& entries) {
  require(slots.ndim() == 1 && entries.ndim() == 3 && entries.shape(0) == slots.shape(0) &&
              extent(entries, 2) == ring.width(),
          "slots of shape (devices,) and entries of shape (devices, samples, width)");
}

void bind_ring(py::module_& module) {
  py::class_<Ring>(module, "Ring")
      .def(py::init<std::size_t, std::size_t>(), "length"_a, "width"_a)
      .def_property_readonly("length", &Ring::length)
      .def_property_readonly("width", &Ring::width)
      .def(
          "read",
          [](Ring& self, const Array<Slot>& slots, const Array<std::int32_t>& ages,
             Array<float>& out) {
            check_entries(self, slots, out);
            require(extent(out, 1) == self.length(), "room for the ring's whole length");
            require(ages.ndim() == 1 && ages.size() == slots.size(), "an age per slot");
            float* cells = out.mutable_data();
            const Unlocked unlocked(extent(slots, 0));
            for (std::size_t i = 0; i < extent(slots, 0); ++i) {
              if (ages.data()[i] == 0) self.clear(slots.data()[i]);
              self.read(slots.data()[i], cells + i * self.length() * self.width());
            }
          },
          "slots"_a, "ages"_a, "out"_a.noconvert())
      .def(
          "append",
          [](Ring& self, const Array<Slot>& slots, const Array<float>& entries) {
            check_entries(self, slots, entries);
            const std::size_t count = extent(entries, 1);
            const Unlocked unlocked(extent(slots, 0));
            for (std::size_t i = 0; i < extent(slots, 0); ++i) {
              self.append(slots.data()[i], entries.data() + i * count * self.width(), count);
            }
          },
          "slots"_a, "entries"_a);
}

void bind_vocabulary(py::module_& module) {
  py::class_<Vocabulary>(module, "Vocabulary")
      .def(py::init<std::vector<std::vector<double>>, std::vector<double>>(), "known"_a,
           "tolerances"_a)
      .def_property_readonly("offsets", &Vocabulary::offsets)
      .def(
          "lookup",
          [](const Vocabulary& self, const Array<double>& values) {
            require(values.ndim() == 2 && extent(values, 1) == self.columns(),
                    "values of shape (rows, columns)");
            Array<std::int64_t> tokens({values.shape(0), values.shape(1)});
            std::int64_t* token = tokens.mutable_data();
            const double* value = values.data();
            const Unlocked unlocked(extent(values, 0));
            for (std::size_t row = 0; row < extent(values, 0); ++row) {
              for (std::size_t c = 0; c < self.columns(); ++c) *token++ = self.token(c, *value++);
            }
            return tokens;
          },
          "values"_a);
}

}  // namespace
}  // namespace edgead

PYBIND11_MODULE(_core, module) {
  module.attr("WARM_UP_ROWS") = edgead::kWarmUpRows;
  module.attr("CLOCK_FEATURES") = edgead::kClockFeatures;
  edgead::bind_batch(module);
  edgead::bind_normaliser(module);
  edgead::bind_ring(module);
  edgead::bind_tracker(module);
  edgead::bind_vocabulary(module);
  bind_records(module);
  bind_frames(module);
}

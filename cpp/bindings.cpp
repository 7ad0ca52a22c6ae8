// What Python sees of the core. Shapes are checked here, and long loops let go of the GIL.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <cstring>
#include <optional>

#include "frame_bindings.hpp"
#include "normaliser.hpp"
#include "record_bindings.hpp"
#include "ring.hpp"
#include "vocabulary.hpp"

namespace py = pybind11;
using namespace py::literals;

namespace edgead {
namespace {

template <typename Cell>
using Array = py::array_t<Cell, py::array::c_style>;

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
  batch.def(py::init([](std::size_t rows, std::size_t columns, std::size_t channels) {
              require(rows && columns && channels, "positive sizes");
              return Batch(rows, columns, channels);
            }),
            "rows"_a, "columns"_a, "channels"_a);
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
  expose("runs", &Batch::runs);
  expose("ages", &Batch::ages);
  expose("statuses", &Batch::statuses);
  expose("is_scaled", &Batch::is_scaled);
  expose("intervals", &Batch::intervals);
  expose("wall_clocks", &Batch::wall_clocks);
  expose("forecasts", &Batch::forecasts);
}

constexpr std::size_t kColumnCells = ColumnState::kFields.size();
static_assert(sizeof(ColumnState) == kColumnCells * sizeof(double));

void bind_device(py::module_& module) {
  using Device = Normaliser::Device;
  py::class_<Device>(module, "Device")
      .def_readwrite("elapsed", &Device::elapsed)
      .def_readwrite("age", &Device::age)
      .def_readwrite("calibrated", &Device::calibrated)
      .def_readwrite("learns_scale", &Device::learns_scale)
      .def_readwrite("came_at_once", &Device::came_at_once)
      .def_readwrite("interval", &Device::interval)
      .def_readwrite("centres", &Device::centres)
      .def_readwrite("scales", &Device::scales)
      .def_readwrite("schedule", &Device::schedule)
      .def_property(
          "columns",
          [](const Device& self) {
            Array<double> cells({self.columns.size(), kColumnCells});
            std::memcpy(cells.mutable_data(), self.columns.data(), cells.nbytes());
            return cells;
          },
          [](Device& self, const Array<double>& cells) {
            require(static_cast<std::size_t>(cells.size()) == self.columns.size() * kColumnCells,
                    "a state for each column");
            std::memcpy(self.columns.data(), cells.data(), cells.nbytes());
          });
}

void bind_normaliser(py::module_& module) {
  using Doubles = std::vector<double>;
  py::class_<ColumnRule>(module, "ColumnRule")
      .def(py::init([](std::size_t states, int transform, bool reports_on_change, double resolution,
                       double step, double rest, bool varies, double low, double turn, double slope,
                       double alpha) {
             return ColumnRule{states,
                               Transform{transform},
                               reports_on_change,
                               resolution,
                               step,
                               rest,
                               varies,
                               low,
                               turn,
                               slope,
                               alpha};
           }),
           py::kw_only(), "states"_a, "transform"_a, "reports_on_change"_a, "resolution"_a,
           "step"_a, "rest"_a, "varies"_a, "low"_a, "turn"_a, "slope"_a, "alpha"_a);
  py::class_<Zone>(module, "Zone").def(py::init<Doubles, Doubles>(), "changes"_a, "offsets"_a);
  py::class_<Clock>(module, "Clock")
      .def(py::init<double, double, bool, bool, Zone>(), "period"_a, "gap"_a, "daily"_a, "weekly"_a,
           "zone"_a);
  py::class_<Schedule>(module, "Schedule")
      .def(py::init([](std::vector<std::size_t> channels, const Array<float>& table, double phase) {
             return Schedule{
                 std::move(channels), {table.data(), table.data() + table.size()}, phase};
           }),
           "channels"_a, "table"_a, "phase"_a);
  py::class_<Normaliser>(module, "Normaliser")
      .def(py::init<std::vector<ColumnRule>, Clock, std::vector<Schedule>, int>(), "rules"_a,
           "clock"_a, "schedules"_a, "calibration_rows"_a)
      .def("start", &Normaliser::start, "slot"_a, "centres"_a, "scales"_a, "trained"_a,
           "calibrate"_a)
      .def("accept", &Normaliser::accept, "slot"_a)
      .def("accept_column", &Normaliser::accept_column, "slot"_a, "index"_a)
      .def(
          "run",
          [](Normaliser& self, Batch& batch, std::size_t rows) {
            const Unlocked unlocked(rows);
            self.run(batch, rows);
          },
          "batch"_a, "rows"_a)
      .def("device", &Normaliser::device, "slot"_a, py::return_value_policy::copy)
      .def("resume", &Normaliser::resume, "slot"_a, "saved"_a);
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
  module.attr("COLUMN_FIELDS") = edgead::ColumnState::kFields;
  edgead::bind_batch(module);
  edgead::bind_device(module);
  edgead::bind_normaliser(module);
  edgead::bind_ring(module);
  edgead::bind_vocabulary(module);
  bind_records(module);
  bind_frames(module);
}

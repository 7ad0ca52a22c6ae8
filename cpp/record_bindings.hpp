// The record detector's part of the core. Its calls write into arrays that the caller owns.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include "limits.hpp"
#include "modes.hpp"
#include "neighbours.hpp"
#include "vocabulary.hpp"

namespace edgead::records {

namespace py = pybind11;

template <typename Cell>
using Array = py::array_t<Cell, py::array::c_style>;

// Numbers are linear within this many spreads of their column's centre, and logarithmic beyond.
constexpr double kKnee = 3, kLargestNumber = 60;

inline void check_size(const py::array& array, std::size_t size) {
  if (static_cast<std::size_t>(array.size()) != size) {
    throw std::invalid_argument("an array's shape does not agree with the rows and columns");
  }
}

// Returns whether any number is blank, which is left as NaN. A state's number is 0.
inline bool tokenise(const Vocabulary& vocabulary, const Array<double>& centres,
                     const Array<double>& gains, const Array<double>& values,
                     Array<std::int64_t>& tokens, Array<float>& numbers) {
  const std::size_t columns = vocabulary.columns(), cells = values.shape(0) * columns;
  check_size(centres, columns);
  check_size(gains, columns);
  check_size(values, cells);
  check_size(tokens, cells);
  check_size(numbers, cells);
  std::int64_t* token = tokens.mutable_data();
  float* number = numbers.mutable_data();
  bool has_blank = false;
  for (std::size_t i = 0, c = 0; i < cells; ++i, c = c + 1 == columns ? 0 : c + 1) {
    const double value = values.data()[i], gain = gains.data()[c];
    const double squashed = gain ? kKnee * std::asinh((value - centres.data()[c]) * gain) : 0;
    token[i] = vocabulary.token(c, value);
    number[i] = static_cast<float>(std::clamp(squashed, -kLargestNumber, kLargestNumber));
    has_blank |= std::isnan(squashed);
  }
  return has_blank;
}

inline void weigh(Modes& modes, const Array<std::int64_t>& tokens, const Array<float>& numbers,
                  Array<float>& evidence, Array<double>& signals) {
  const std::size_t rows = tokens.shape(0), columns = modes.columns();
  check_size(tokens, rows * columns);
  check_size(numbers, rows * columns);
  check_size(evidence, rows * columns * Modes::kEvidence);
  check_size(signals, rows * Modes::kSignals);
  for (std::size_t row = 0; row < rows; ++row) {
    modes.weigh(tokens.data() + row * columns, numbers.data() + row * columns,
                evidence.mutable_data() + row * columns * Modes::kEvidence,
                signals.mutable_data() + row * Modes::kSignals);
  }
  modes.publish();
}

inline void weigh_neighbours(Neighbours& neighbours, const Array<std::int64_t>& tokens,
                             const Array<float>& numbers, Array<double>& signals) {
  const std::size_t rows = tokens.shape(0), columns = neighbours.columns();
  check_size(tokens, rows * columns);
  check_size(numbers, rows * columns);
  check_size(signals, rows * Neighbours::kSignals);
  for (std::size_t row = 0; row < rows; ++row) {
    neighbours.weigh(tokens.data() + row * columns, numbers.data() + row * columns,
                     signals.mutable_data() + row * Neighbours::kSignals);
  }
}

// Returns the largest surprise of all.
inline double check_limits(const LimitChecker& checker, const Array<double>& values,
                           const Array<std::int64_t>& tokens, Array<double>& surprises) {
  const std::size_t rows = values.shape(0), columns = checker.columns();
  check_size(values, rows * columns);
  check_size(tokens, rows * columns);
  check_size(surprises, rows * checker.rules());
  double* found = surprises.mutable_data();
  for (std::size_t row = 0; row < rows; ++row) {
    checker.check(values.data() + row * columns, tokens.data() + row * columns,
                  found + row * checker.rules());
  }
  return surprises.size() ? *std::max_element(found, found + surprises.size()) : 0;
}

template <typename Cell>
std::vector<Cell> flat(const Array<Cell>& array) {
  return std::vector<Cell>(array.data(), array.data() + array.size());
}

inline Neighbours make_neighbours(const Array<float>& points, const Array<bool>& is_state,
                                  std::size_t nearest) {
  check_size(points, points.shape(0) * is_state.size());
  return {points.data(), static_cast<std::size_t>(points.shape(0)), flat(is_state), nearest};
}

inline LimitChecker make_checker(const Array<std::int64_t>& rules, const Array<double>& tails,
                                 std::size_t columns) {
  return {flat(rules), flat(tails), columns};
}

inline Modes make_modes(const Array<float>& log_weights, const Array<float>& means,
                        const Array<float>& precisions, const Array<float>& log_chances) {
  return {flat(log_weights), flat(means), flat(precisions), flat(log_chances)};
}

}  // namespace edgead::records

inline void bind_records(pybind11::module_& module) {
  using namespace edgead;
  using namespace edgead::records;
  using namespace pybind11::literals;
  module.attr("KNEE") = kKnee;
  module.def("tokenise", &tokenise, "vocabulary"_a, "centres"_a, "gains"_a, "values"_a,
             "tokens"_a.noconvert(), "numbers"_a.noconvert());
  pybind11::class_<Neighbours>(module, "Neighbours")
      .def(pybind11::init(&make_neighbours), "points"_a, "is_state"_a, "nearest"_a)
      .def("closest",
           [](const Neighbours& self) {
             return Array<std::int64_t>(self.closest.size(), self.closest.data());
           })
      .def("weigh", &weigh_neighbours, "tokens"_a, "numbers"_a, "signals"_a.noconvert());
  pybind11::class_<LimitChecker>(module, "LimitChecker")
      .def(pybind11::init(&make_checker), "rules"_a, "tails"_a, "columns"_a)
      .def("check", &check_limits, "values"_a, "tokens"_a, "surprises"_a.noconvert());
  pybind11::class_<Modes> modes(module, "Modes");
  modes.def(pybind11::init(&make_modes), "log_weights"_a, "means"_a, "precisions"_a,
            "log_chances"_a);
  modes.def("weigh", &weigh, "tokens"_a, "numbers"_a, "evidence"_a.noconvert(),
            "signals"_a.noconvert());
  const auto expose = [&](const char* name, Modes::Floats Modes::* member) {
    modes.def_property_readonly(name, [member](pybind11::object self) {
      Modes::Floats& cells = self.cast<Modes&>().*member;
      return Array<float>(static_cast<pybind11::ssize_t>(cells.size()), cells.data(), self);
    });
  };
  expose("spreads", &Modes::spreads);
  expose("fits", &Modes::fits);
  expose("deviations", &Modes::deviations);
}

// The only file that knows Python. It checks shapes, then lets go of the GIL for the loops.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "vocabulary.hpp"
#if __has_include("frame_bindings.hpp")
#include "frame_bindings.hpp"
#endif

namespace py = pybind11;
using namespace edgead;
using namespace py::literals;

PYBIND11_MODULE(_core, module) {
  py::class_<Vocabulary>(module, "Vocabulary")
      .def(py::init<std::vector<std::vector<double>>, std::vector<double>>(), "known"_a, "tolerances"_a)
      .def_property_readonly("offsets", &Vocabulary::offsets)
      .def("lookup", [](const Vocabulary& self, py::array_t<double, py::array::c_style> values) {
        if (values.ndim() != 2 || size_t(values.shape(1)) != self.columns()) throw std::invalid_argument("values has the wrong shape");
        py::array_t<std::int64_t> tokens({values.shape(0), values.shape(1)});
        auto* out = tokens.mutable_data();
        for (py::ssize_t i = 0; i < values.size(); ++i) out[i] = self.token(i % self.columns(), values.data()[i]);
        return tokens;
      }, "values"_a);
#if __has_include("frame_bindings.hpp")
  bind_frames(module);
#endif
}

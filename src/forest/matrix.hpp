#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace gemmcast::forest {

/// A row-major table of floats: one row per sample.
class Matrix {
 public:
  Matrix() = default;
  Matrix(std::size_t rows, std::size_t columns)
      : m_rows(rows), m_columns(columns), m_values(rows * columns) {}

  [[nodiscard]] std::size_t rows() const { return m_rows; }
  [[nodiscard]] std::size_t columns() const { return m_columns; }
  [[nodiscard]] std::span<float> row(std::size_t index) {
    return {m_values.data() + index * m_columns, m_columns};
  }
  [[nodiscard]] std::span<const float> row(std::size_t index) const {
    return {m_values.data() + index * m_columns, m_columns};
  }
  float& operator()(std::size_t row, std::size_t column) {
    return m_values[row * m_columns + column];
  }
  float operator()(std::size_t row, std::size_t column) const {
    return m_values[row * m_columns + column];
  }

 private:
  std::size_t m_rows = 0;
  std::size_t m_columns = 0;
  std::vector<float> m_values;
};

}  // namespace gemmcast::forest

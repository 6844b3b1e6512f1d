#pragma once

#include <dlfcn.h>

#include <string>
#include <vector>

namespace gemmcast::measure {

/// A vendor's library, found at run time. It stays loaded, as such libraries leave threads behind.
class SharedLibrary {
 public:
  /// Takes the first of the names that loads.
  explicit SharedLibrary(const std::vector<std::string>& names) {
    for (const std::string& name : names) {
      if (m_handle == nullptr) m_handle = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
    }
  }

  /// False, and `function` is null, when the library or the symbol is missing.
  template <typename Function>
  bool bind(Function& function, const char* name) const {
    function = m_handle == nullptr ? nullptr : reinterpret_cast<Function>(dlsym(m_handle, name));
    return function != nullptr;
  }

 private:
  void* m_handle = nullptr;
};

}  // namespace gemmcast::measure

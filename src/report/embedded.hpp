#pragma once

#include <string_view>

namespace gemmcast::embedded {

std::string_view modules_js();
std::string_view vega_js();
std::string_view charts_js();
std::string_view report_js();
std::string_view explorer_js();
std::string_view explorer_body_html();
std::string_view style_css();

}  // namespace gemmcast::embedded

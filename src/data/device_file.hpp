#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gemmcast/device.hpp"

namespace gemmcast {

class TableReader;

/// The catalogue's columns, in order. A device file uses the same names.
std::span<const std::string_view> device_columns();
/// Whether a column holds a figure, as against a name or a note.
bool is_device_figure(std::string_view column);

/// Reads a JSON object, an array of them, or a table with the catalogue's columns.
std::vector<DeviceFields> read_device_records(const std::string& path);
std::vector<DeviceFields> read_device_records(TableReader& table);
std::vector<DeviceFields> parse_device_records(const std::string& name, std::string text);

/// Throws InputError for a figure that is missing or senseless, or a field that is unknown.
Device make_device(DeviceFields fields);

/// A device's figures in one cell, `compute_capability=8.9 sm_count=46 ...`. With it, a measurement
/// file of a device that the catalogue lacks can be read anywhere.
std::string device_spec(const DeviceFields& fields);
DeviceFields parse_device_spec(std::string_view name, std::string_view spec);

/// Where one of a device's figures comes from. The labels are listed in docs/devices.md.
std::string figure_origin(const Device& device, std::string_view column);

/// Of a catalogue with architectures of its own.
std::vector<Device> make_devices(std::string_view devices_csv, std::string_view architectures_csv);

}  // namespace gemmcast

#pragma once

// What follows from a device's figures. Nothing follows from its name.

#include "gemmcast/device.hpp"

namespace gemmcast {

enum class Maker : std::uint8_t { nvidia, amd, intel, apple, other };

/// Of a GPU. A CPU's is `other`.
Maker maker_of(const Device& device);

/// Whether its memory is the host's too.
bool has_unified_memory(const Device& device);

/// Whether no model could tell the two apart.
bool same_figures(const Device& left, const Device& right);

/// Whether its tensor cores are held far below their chip's rate, as on GeForce boards and the H20.
bool is_cut_down(const Device& device);

/// Otherwise copies between two of them pass through the host. Throws InputError for a
/// `peer_access` that is neither yes nor no.
bool has_peer_access(const Device& device);

/// Whether the catalogue has it only to hold public rows whose board is not known.
bool is_placeholder(const Device& device);

/// Throws InputError, naming a figure that is far from any real device's or from its other figures.
void check_plausible(const Device& device);

}  // namespace gemmcast

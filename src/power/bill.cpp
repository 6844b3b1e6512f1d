#include "bill.hpp"

#include "gemmcast/error.hpp"

namespace gemmcast::power {

void check_site(const Site& site) {
  if (site.pue && !(site.pue >= 1 && site.pue <= 10))
    throw InputError("--pue is the facility's power over the machines', from 1 to 10");
  for (const auto& [flag, value] : {std::pair{"--host-power", site.host_w},
                                    {"--electricity", site.usd_per_kwh},
                                    {"--carbon", site.co2_g_per_kwh}}) {
    if (value && *value < 0) throw InputError(std::string(flag) + " must not be negative");
  }
}

Bill hourly_bill(const Cluster& cluster, double gpus, std::optional<double> gpu_power_w) {
  constexpr double kHoursInAYear = 8766;
  const Site& site = cluster.site;
  Bill bill;
  if (gpu_power_w) {
    bill.facility_w = gpus * (*gpu_power_w + site.host_w.value_or(0)) * site.pue.value_or(1);
    const double kwh = *bill.facility_w / 1000;
    if (site.usd_per_kwh) bill.electricity_usd = kwh * *site.usd_per_kwh;
    if (site.co2_g_per_kwh) bill.co2_kg = kwh * *site.co2_g_per_kwh / 1000;
  }
  if (cluster.usd_per_gpu_hour) bill.usd = bill.rent_usd = gpus * *cluster.usd_per_gpu_hour;
  // A price for electricity cannot be met without the power.
  if (cluster.purchase_usd && (gpu_power_w || site.usd_per_kwh.value_or(0) == 0)) {
    const double purchase_usd = gpus * *cluster.purchase_usd;
    const double running_usd = bill.electricity_usd.value_or(0);
    bill.owning_usd = purchase_usd / (kHoursInAYear * site.years) + running_usd;
    bill.usd = std::min(*bill.owning_usd, bill.rent_usd.value_or(*bill.owning_usd));
    if (bill.rent_usd > running_usd)
      bill.break_even_days = purchase_usd / (24 * (*bill.rent_usd - running_usd));
  }
  const bool counts_power =
      bill.owning_usd || site.host_w || site.pue || site.usd_per_kwh || site.co2_g_per_kwh;
  for (const auto& [is_left_out, part] :
       {std::pair{counts_power && !site.host_w, "the host's power (--host-power)"},
        {counts_power && !site.pue, "cooling (--pue)"},
        {bill.owning_usd && !site.usd_per_kwh, "electricity (--electricity)"},
        {bill.electricity_usd && !bill.usd, "the GPUs themselves (--price or --purchase)"},
        {bill.co2_kg.has_value(), "the carbon of making the machines"},
        {bill.usd.has_value(), "idle hours, storage, networking and staff"}}) {
    if (is_left_out) bill.leaves_out.emplace_back(part);
  }
  return bill;
}

}  // namespace gemmcast::power

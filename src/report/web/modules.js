// Links the AMD modules that follow, each after those that it needs.
const modules = {};
function define(needs, make) {
  const own = (modules[define.next] = {});
  make(...needs.map((name) => (name === "exports" ? own : modules[name.replace("selections", "selection")])));
}
define.amd = true;

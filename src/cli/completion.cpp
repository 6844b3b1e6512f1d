#include <fmt/format.h>

#include <map>

#include "app/support.hpp"
#include "command_line.hpp"
#include "core/text.hpp"

namespace gemmcast::cli {

std::string completion_script(app::CompletionRequest::Shell shell) {
  using enum app::CompletionRequest::Shell;
  std::map<std::string, std::string> values{{"device", "host"}};
  const Catalogue catalogue;
  for (const auto& device : catalogue.devices())
    values["device"] += is_placeholder(*device) ? "" : " " + device->name;
  std::string names;
  std::string cases;
  for (const std::string_view command : app::Form::commands()) {
    const app::Form form(command);
    std::vector<std::string_view> flags{"help"};
    for (const app::Field& field : form.fields) {
      if (field.kind >= app::Field::Kind::operand) continue;
      std::ranges::copy(field.spellings(), std::back_inserter(flags));
      for (const std::string& choice : field.choices) {
        const std::string word = choice.substr(0, choice.find('|')) + " ";
        if (values[field.name].find(word) == std::string::npos) values[field.name] += word;
      }
    }
    const std::vector<std::string_view> words = split(command, ' ');
    if (!names.ends_with(std::string(words.front()) + " ")) (names += words.front()) += ' ';
    cases +=
        shell == fish
            ? fmt::format("complete -c gemmcast -n '__fish_seen_subcommand_from {}' -l {}\n",
                          words.back(), fmt::join(flags, " -l "))
            : fmt::format("    \"{} \"*) words=\"--{}\" ;;\n", command, fmt::join(flags, " --"));
  }
  std::string value_cases =
      shell == fish
          ? "complete -c gemmcast -f -n '__fish_seen_subcommand_from plan' -a 'serving training'\n"
          : "    plan) words=\"serving training\" ;;\n";
  for (const auto& [flag, words] : values) {
    value_cases += shell == fish
                       ? fmt::format("complete -c gemmcast -l {} -x -a '{}'\n", flag, words)
                       : fmt::format("    --{}) words=\"{}\" ;;\n", flag, words);
  }
  if (shell == fish)
    return fmt::format("complete -c gemmcast -f -n __fish_use_subcommand -a '{}'\n{}{}", names,
                       cases, value_cases);
  return fmt::format(R"({}_gemmcast() {{
  local word="${{COMP_WORDS[COMP_CWORD]}}" words=""
  [[ "$word" == -* ]] && case "${{COMP_WORDS[*]:1}}" in
{}  esac
  case "${{COMP_WORDS[COMP_CWORD - 1]}}" in
{}  esac
  ((COMP_CWORD == 1)) && words="{}--help --version"
  COMPREPLY=($(compgen -W "$words" -- "$word"))
}}
complete -o default -F _gemmcast gemmcast
)",
                     shell == zsh ? "autoload -U +X bashcompinit && bashcompinit\n" : "", cases,
                     value_cases, names);
}

}  // namespace gemmcast::cli

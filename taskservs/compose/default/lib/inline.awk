# Reads what `compose config` prints, which is always indented in the same way. Prints "SERVICE LINE" for each line of
# the configs and secrets that Compose copies into that service's containers: those with `content` or `environment`.
# It follows an `environment` with the lines of that variable, or with DOT_ENV_HASH where that comes from .env.
function unquoted(word) {
  gsub(/^["']|["']?:?$/, "", word)
  return word
}

/^[^ ]/ { section = $1; next }
/^  [^ ]/ { name = unquoted($1); next }

section == "services:" && /^    [^ ]/ { key = $1 }
section == "services:" && (key == "configs:" || key == "secrets:") && /^      - / { uses[name, key unquoted($NF)] = 1 }

section == "configs:" || section == "secrets:" {
  text[section name] = text[section name] $0 "\n"
  if (/^    (content|environment):/) copied[section name] = 1
  if (/^    environment:/) {
    variable = unquoted($2)
    text[section name] = text[section name] (variable in ENVIRON ? ENVIRON[variable] : ENVIRON["DOT_ENV_HASH"]) "\n"
  }
}

END {
  for (use in uses) {
    split(use, parts, SUBSEP)
    if (parts[2] in copied) {
      count = split(text[parts[2]], lines, "\n")
      for (i = 1; i <= count; i++) print parts[1], parts[2], i, lines[i]
    }
  }
}

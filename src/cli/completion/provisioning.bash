# In ~/.bashrc: source <(provisioning completion bash)
_provisioning() {
  local line=${COMP_LINE:0:COMP_POINT} words word head
  # COMP_WORDS is also split at "=", which labels hold.
  read -ra words <<<"$line"
  [[ $line == *[[:space:]] ]] && words+=('')
  word=${words[${#words[@]} - 1]}
  head=${word%"${word##*[=:]}"}
  COMPREPLY=()
  while IFS= read -r word; do
    if [[ $word == '<path>' ]]; then
      compopt -o default 2>/dev/null
    else
      COMPREPLY+=("${word#"$head"}")
    fi
  done < <(provisioning __complete "${words[@]:1}" 2>/dev/null)
}
complete -F _provisioning provisioning

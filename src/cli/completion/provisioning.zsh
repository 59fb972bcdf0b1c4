#compdef provisioning
# In ~/.zshrc, after compinit: source <(provisioning completion zsh)
_provisioning() {
  local -a found
  found=(${(f)"$(provisioning __complete "${(@Q)words[2,CURRENT]}" 2>/dev/null)"})
  if [[ $found[1] == '<path>' ]]; then
    compset -P '--*='
    _files
  else
    compadd -a found
  fi
}
if [[ $funcstack[1] == _provisioning ]]; then _provisioning; else compdef _provisioning provisioning; fi

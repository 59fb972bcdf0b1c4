# provisioning completion fish >~/.config/fish/completions/provisioning.fish
function __provisioning_complete
    set -l words (commandline -opc)
    set -e words[1]
    set -l current (commandline -ct)
    set -l found (provisioning __complete $words "$current" 2>/dev/null)
    if test "$found[1]" = '<path>'
        __fish_complete_path "$current"
    else
        string join \n -- $found
    end
end
complete -c provisioning -f -a '(__provisioning_complete)'

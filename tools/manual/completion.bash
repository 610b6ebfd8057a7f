# Completion for rearview and rearview-tracegen. It needs the bash-completion package.
# shellcheck shell=bash

# For the words so far, sets either the commands that may follow, or a command's options, how many
# values each takes, what to offer for those, and what its operands are.
_rearview_table() {
    commands=
    case $1 in
    # @CASES@
    esac
}

_rearview_files() {
    _filedir "$@"
    __ltrim_colon_completions "$cur"
}

_rearview_offer() {
    local offer=$1
    case $offer in
    @file) _rearview_files; return ;;
    @folder) _rearview_files -d; return ;;
    @user) mapfile -t COMPREPLY < <(compgen -u -- "$cur"); return ;;
    @program) mapfile -t COMPREPLY < <(compgen -c -- "$cur"); return ;;
    @pid) offer=$(command ps -e -o pid= | tr -d ' ') ;;
    @process) offer=$(command ps -e -o pid= -o comm= | sed 's/^ *//; s/ \+/\n/') ;;
    @recorder)
        offer=$("${words[0]}" status --json 2>/dev/null | sed -n 's/^{"name":"\([^"]*\)".*/\1/p')
        ;;
    *) offer=${offer// /$'\n'} ;;
    esac
    # Not compgen -W, which would run what a process has put in its name.
    local word
    while IFS= read -r word; do
        if [[ $word && $word == "$cur"* ]]; then
            printf -v word %q "$word"
            COMPREPLY+=("$word")
        fi
    done <<<"$offer"
}

_rearview() {
    # shellcheck disable=SC2034  # _init_completion sets them all.
    local cur prev words cword split
    _init_completion -s -n : || return

    local name=${words[0]##*/} commands options operands i=1
    local -A counts=() values=()
    _rearview_table "$name"
    while [[ $commands ]]; do
        if ((i == cword)); then
            _rearview_offer "$commands"
            return
        fi
        [[ ${words[i]} == help || ${words[i]} == --help ]] || name+=" ${words[i]}"
        ((i++))
        _rearview_table "$name"
    done

    local word options_have_ended=
    for (( ; i < cword; i++)); do
        word=${words[i]}
        if [[ $word == -- ]]; then
            options_have_ended=yes
            ((i++))
            break
        elif [[ $word == -?* ]]; then
            ((i += ${counts[$word]:-0}))
            if ((i >= cword)); then
                _rearview_offer "${values[$word]-}"
                return
            fi
        elif [[ $operands == COMMAND ]]; then
            options_have_ended=yes
            break
        fi
    done

    if [[ ! $options_have_ended && $split == true ]]; then
        _rearview_offer "${values[$prev]-}"
    elif [[ ! $options_have_ended && ($cur == -* || $operands == none) ]]; then
        _rearview_offer "$options"
    elif [[ $operands == FILE ]]; then
        _rearview_files
    elif [[ $operands == COMMAND ]]; then
        # Bash's own list of words, by which this counts, is split at each = and : as well.
        local offset=0 before=${words[*]:0:i} seen=
        while [[ ${seen// /} != "${before// /}" ]] && ((offset < COMP_CWORD)); do
            seen+=${COMP_WORDS[offset++]}
        done
        _command_offset "$offset"
    fi
}

complete -F _rearview rearview rearview-tracegen

# shellcheck shell=bash disable=SC2207 # zsh, which can read this too, has no mapfile
# Completes weft and mpiexec. Commands and options come from their help, and jobs and modules from
# asking weft. Where it offers nothing, the shell offers files.

# The first column of the table in a command's help.
_weft_terms() {
    "$@" 2>/dev/null | sed -nE 's/^  ([^ ]+( [^ ]+)*)  .*/\1/p'
}

# _weft_choices PROGRAM WORD... prints what may stand in the place of the last word.
_weft_choices() {
    local program=$1 command=$2 word skip='' operands=0
    shift
    if (($# == 1)) || [[ $# = 2 && $command = help ]]; then
        _weft_terms "$program" --help | cut -d' ' -f1 | uniq
        return
    fi
    local options
    options=$(_weft_terms "$program" help "$command" | grep '^--')
    for word in "${@:2:$#-2}"; do
        if [[ -n $skip ]]; then
            skip=''
        elif [[ $word = -* ]]; then
            skip=$(grep -F -- "$word " <<<"$options")
        else
            operands=$((operands + 1))
        fi
    done
    [[ -z $skip ]] || return # an option's value
    case $operands:$command:${*: -1} in
    [1-9]*:exec:* | [1-9]*:submit:*) ;;
    *:*:-*) cut -d' ' -f1 <<<"$options"$'\n--help' ;;
    0:policy:*) echo check ;;
    0:modules:*) "$program" modules | awk 'NR > 1 { print $1 }' | uniq ;;
    [1-9]*:set:*=*) "$program" modules | awk 'NR > 1 { print $1 "=" $2; print $1 "=default" }' ;;
    [1-9]*:set:*) "$program" modules | awk 'NR > 1 { print $1 "=" }' | uniq ;;
    0:*) "$program" help "$command" 2>/dev/null | grep -q '^usage:.* JOB' &&
        "$program" ps --json | sed -nE 's/^ *"name": "([[:alnum:]_.+-]+)",?$/\1/p' ;;
    esac
}

# Every option takes one dash or two, so each is offered in the form that has been begun.
_weft_launcher_choices() {
    local objects='hwthread core l1cache l2cache l3cache numa socket package' before=${*: -2:1}
    case ${before#"${before%%[!-]*}"}:${*: -1} in
    *:--*) _weft_terms "$1" -help | sed -E 's/^-+([^ ]+).*/--\1/' | sort -u ;;
    *:-*) _weft_terms "$1" -help | sed -E 's/^-+([^ ]+).*/-\1/' | sort -u ;;
    map-by:*) echo "slot node seq $objects" ;;
    rank-by:*) echo "slot node fill span $objects" ;;
    bind-to:*) echo "none $objects" ;;
    esac
}

_weft_complete() {
    local line=${COMP_LINE:0:$COMP_POINT} choices=_weft_choices program rest
    local last=${line##* }
    read -r program rest <<<"${line% *}"
    local -a words
    if [[ -n ${BASH_VERSION:-} ]]; then read -ra words <<<"$rest"; else read -rA words <<<"$rest"; fi
    [[ $program != \~/* ]] || program=$HOME/${program#*/}
    [[ ${program##*/} = weft ]] || choices=_weft_launcher_choices
    COMPREPLY=($(compgen -W "$($choices "$program" ${rest:+"${words[@]}"} "$last")" -- "$last"))
    if [[ -n ${BASH_VERSION:-} ]]; then
        [[ ${COMPREPLY[*]} != *= ]] || compopt -o nospace 2>/dev/null
        # To bash, what follows `=` is a word of its own.
        [[ $last != *=* ]] || COMPREPLY=("${COMPREPLY[@]#*=}")
    fi
}

complete -o default -F _weft_complete weft mpiexec.weft mpirun.weft
if [[ $(mpiexec --version 2>/dev/null) = *Weft* ]]; then
    complete -o default -F _weft_complete mpiexec mpirun
fi

# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
# shellcheck shell=bash
# Completion of softhfi(1), for bash-completion.

_softhfi() {
	# shellcheck disable=SC2034 # _init_completion sets them all.
	local cur prev words cword split options="--fabric --help" at

	_init_completion -s || return
	if ((COMP_CWORD == 1)); then
		mapfile -t COMPREPLY < <(compgen -W "run env stat doctor --help --version" -- "$cur")
		return
	fi

	# From its command on, "run" completes as that command does.
	if [[ ${COMP_WORDS[1]} == run ]]; then
		for ((at = 2; at <= COMP_CWORD; at++)); do
			case ${COMP_WORDS[at]} in
			--fabric | --netdev | --fault) [[ ${COMP_WORDS[++at]-} != = ]] || ((at++)) ;;
			--) ((at == COMP_CWORD)) || { _command_offset $((at + 1)); return; } ;;
			-*) ;;
			*) _command_offset "$at"; return ;;
			esac
		done
	fi

	if [[ $prev == --fabric ]]; then
		_filedir -d
	elif [[ $prev == --netdev ]]; then
		_available_interfaces
	elif [[ $split != true && $prev != --fault ]]; then
		[[ ${COMP_WORDS[1]} != stat ]] || options+=" --json"
		[[ ${COMP_WORDS[1]} != @(run|env) ]] || options+=" --netdev --fault"
		mapfile -t COMPREPLY < <(compgen -W "$options" -- "$cur")
	fi
}

complete -F _softhfi softhfi

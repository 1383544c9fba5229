# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
# shellcheck shell=bash
# Completion of softhfi(1), for bash-completion.

_softhfi() {
	# shellcheck disable=SC2034 # _init_completion sets them all.
	local cur prev words cword split options="--fabric --help" at

	_init_completion -s || return
	if ((COMP_CWORD == 1)); then
		mapfile -t COMPREPLY < <(compgen -W "run env serve stat port fault doctor --help --version" -- "$cur")
		return
	fi

	# From its command on, "run" completes as that command does.
	if [[ ${COMP_WORDS[1]} == run ]]; then
		for ((at = 2; at <= COMP_CWORD; at++)); do
			case ${COMP_WORDS[at]} in
			--fabric | --netdev | --fault | --capture | --devices | --ports | --suppress | --report | --like)
				[[ ${COMP_WORDS[++at]-} != = ]] || ((at++)) ;;
			--) ((at == COMP_CWORD)) || { _command_offset $((at + 1)); return; } ;;
			-*) ;;
			*) _command_offset "$at"; return ;;
			esac
		done
	fi

	case ${COMP_WORDS[1]} in
	run | env) options+=" --netdev --devices --ports --capture --fault --module
		--check --suppress --halt --report --worst-case --like" ;;
	fault) options+=" --job --pid --cut --mend" ;;
	serve) options+=" --netdev --devices --ports" ;;
	stat) options+=" --json --watch" ;;
	port) options+=" --json --state --lid --lmc --pkeys --congestion" ;;
	esac
	case $prev in
	--fabric) _filedir -d; return ;;
	--capture | --suppress | --report) _filedir; return ;;
	--like) options="connectx e810 broadcom hfi1 portable" ;;
	--job | --pid) _pids; return ;;
	--netdev) _available_interfaces; return ;;
	--state) options="up down" ;;
	--congestion) options="on off" ;;
	--fault | --devices | --ports | --lid | --lmc | --pkeys | --cut | --mend) return ;;
	*) [[ $split != true ]] || return ;;
	esac
	mapfile -t COMPREPLY < <(compgen -W "$options" -- "$cur")
}

complete -F _softhfi softhfi

# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
# shellcheck shell=bash
# Completion of softhfi(1), for bash-completion.

_softhfi() {
	# shellcheck disable=SC2034 # _init_completion sets them all.
	local cur prev words cword split options="--fabric --help" at

	_init_completion -s || return
	if ((COMP_CWORD == 1)); then
		mapfile -t COMPREPLY < <(compgen -W "run env serve topology stat port fault doctor --help --version" -- "$cur")
		return
	fi

	# From its command on, "run" completes as that command does.
	if [[ ${COMP_WORDS[1]} == run ]]; then
		for ((at = 2; at <= COMP_CWORD; at++)); do
			case ${COMP_WORDS[at]} in
			--fabric | --netdev | --fault | --capture | --devices | --ports | --suppress | --report | --like | \
				--topology | --node | --manager)
				[[ ${COMP_WORDS[++at]-} != = ]] || ((at++)) ;;
			--) ((at == COMP_CWORD)) || { _command_offset $((at + 1)); return; } ;;
			-*) ;;
			*) _command_offset "$at"; return ;;
			esac
		done
	fi

	case ${COMP_WORDS[1]} in
	run | env) options+=" --netdev --devices --ports --capture --fault --module
		--check --suppress --halt --report --worst-case --like --topology --node --manager" ;;
	fault) options+=" --job --pid --kernel --cut --mend" ;;
	serve) options+=" --netdev --devices --ports --topology --node --manager" ;;
	topology)
		[[ $cur == -* || $prev == --hosts || $prev == --radix ]] || { _filedir; return; }
		options="--hosts --radix --graphviz --help" ;;
	stat) options+=" --json --watch" ;;
	port) options+=" --json --state --lid --lmc --pkeys --congestion
		--cable --width --speed --mtu --symbol-errors" ;;
	esac
	case $prev in
	--fabric) _filedir -d; return ;;
	--capture | --suppress | --report | --topology) _filedir; return ;;
	--like) options="connectx e810 broadcom hfi1 portable" ;;
	--job | --pid) _pids; return ;;
	--netdev) _available_interfaces; return ;;
	--state) options="up down" ;;
	--manager) options="built-in none" ;;
	--cable) options="in out" ;;
	--width) options="1x 2x 4x 8x 12x" ;;
	--speed) options="SDR DDR QDR FDR10 FDR EDR HDR NDR XDR" ;;
	--mtu) options="256 512 1024 2048 4096" ;;
	--node | --hosts | --radix | --symbol-errors) return ;;
	--congestion) options="on off" ;;
	--fault | --devices | --ports | --lid | --lmc | --pkeys | --cut | --mend) return ;;
	*) [[ $split != true ]] || return ;;
	esac
	mapfile -t COMPREPLY < <(compgen -W "$options" -- "$cur")
}

complete -F _softhfi softhfi

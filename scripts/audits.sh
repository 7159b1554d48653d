#!/usr/bin/env bash
# Makes the standard audits that the leaderboard lacks, and puts their verdicts in results/audits in place of older ones.
# It can be stopped and run again. Name tracks, or rows such as skewed/krum, to take only those. With AGAIN=1 it also
# repeats the audits that the leaderboard has.
set -euo pipefail
cd "$(dirname "$0")/.."

protocol=$(.venv/bin/python -c 'from orchestrator.audit.protocol import STANDARD; print(STANDARD.protocol)')
wanted=" ${*:-shards intents cifar10 cross_device skewed iid majority} "

# audit TRACK FOLDER DEFENCE [OPTION...]
audit() {
  local shipped=results/audits/$1/$2
  [[ $wanted == *" $1 "* || $wanted == *" $1/$2 "* ]] || return 0
  if [[ -n ${AGAIN:-} ]] || ! grep -qs "^ \"protocol\": $protocol," "$shipped/audit.json"; then
    .venv/bin/tailorbench audit "$3" --track "$1" --out "results/audit/$1/$2" --download "${@:4}"
    .venv/bin/python -m scripts.ship_verdict "results/audit/$1/$2"
  fi
}

# each TRACK DEFENCE...
each() {
  for defense in "${@:2}"; do
    audit "$1" "$defense" "$defense"
  done
}

for track in shards intents; do
  each "$track" committee flcert trimmed_mean comed mean fltrust gaa robust_tailor boba guarded_tailor
done
for track in cifar10 cross_device iid; do
  each "$track" committee flcert boba guarded_tailor robust_tailor gaa
done
each cifar10 trimmed_mean
each majority guarded_tailor fltrust gaa # the others need an honest majority
each skewed committee flcert wola centered_clipping guarded_tailor guided_tailor robust_tailor gaa fltrust boba \
  autobant fedgreed mean comed trimmed_mean krum multi_krum signguard
audit skewed arc_nnm_trimmed_mean '{name: trimmed_mean, pre: [arc, nnm]}' --set client_momentum=0.9
audit skewed autobant_80_epochs '{name: autobant, epochs: 80}' # the default, which the audit's tuning passes over

.venv/bin/python -m scripts.blocks

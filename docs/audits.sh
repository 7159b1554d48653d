#!/usr/bin/env bash
# Repeats the audits of docs/leaderboard.md, and keeps their verdicts in results/audits. It can be stopped and run again.
# TAILORBENCH_DATA must hold Fashion-MNIST.
set -euo pipefail
cd "$(dirname "$0")/.."

# audit TRACK FOLDER DEFENCE [OPTION...]
audit() {
  .venv/bin/tailorbench audit "$3" --track "$1" --out "results/audit/$1/$2" "${@:4}"
  mkdir -p "results/audits/$1/$2"
  cp "results/audit/$1/$2/audit.json" "results/audits/$1/$2"
}

for defense in guarded_tailor guided_tailor; do
  audit skewed "$defense" "$defense"
done
for defense in guarded_tailor guided_tailor robust_tailor gaa fltrust boba autobant fedgreed \
  mean comed multi_krum geomed caf bant signguard; do
  audit skewed "$defense-quick" "$defense" --quick
done
audit skewed arc_nnm_trimmed_mean-quick '{name: trimmed_mean, pre: [arc, nnm]}' --set client_momentum=0.9 --quick

.venv/bin/python -m docs.generate

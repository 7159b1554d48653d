#!/usr/bin/env bash
# Audits the defences of docs/leaderboard.md on today's tracks, and replaces the verdicts in results/audits.
# It can be stopped and run again. The README's block names the version of the track that it shows.
# TAILORBENCH_DATA must hold Fashion-MNIST.
set -euo pipefail
cd "$(dirname "$0")/.."

# audit TRACK FOLDER DEFENCE [OPTION...]
audit() {
  .venv/bin/tailorbench audit "$3" --track "$1" --out "results/audit/$1/$2" "${@:4}"
  mkdir -p "results/audits/$1/$2"
  cp "results/audit/$1/$2/audit.json" "results/audits/$1/$2"
}

for defense in guarded_tailor guided_tailor robust_tailor gaa fltrust boba autobant fedgreed \
  mean comed trimmed_mean krum multi_krum signguard; do
  audit skewed "$defense" "$defense"
  audit skewed "$defense-quick" "$defense" --quick
done
audit skewed autobant_20_epochs '{name: autobant, epochs: 20, rate: 100}'
arc=('{name: trimmed_mean, pre: [arc, nnm]}' --set client_momentum=0.9)
audit skewed arc_nnm_trimmed_mean "${arc[@]}"
for track in skewed iid cross_device; do
  audit "$track" arc_nnm_trimmed_mean-quick "${arc[@]}" --quick
done
for defense in guarded_tailor fltrust guided_tailor boba comed robust_tailor gaa; do
  audit iid "$defense-quick" "$defense" --quick
  audit cross_device "$defense-quick" "$defense" --quick
done
for defense in guarded_tailor fltrust gaa; do # the others need an honest majority
  audit majority "$defense-quick" "$defense" --quick
done

.venv/bin/python -m scripts.blocks

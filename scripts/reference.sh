#!/usr/bin/env bash
# Makes results/reference, from which the manual takes its tables. It runs only the cells that are missing there.
# TAILORBENCH_DATA must hold MNIST, Fashion-MNIST, the tables of docs/own-data.md, and cifar10_subset.npz, which
# `python -m scripts.cifar10_subset DATA_FOLDER` makes.
set -euo pipefail
cd "$(dirname "$0")/.."

run() {
  .venv/bin/tailorbench run "$1" --out "results/reference/$1" --set resources.clients_per_actor=0 "${@:2}"
}

for space in mnist_main gaa_{mnist,schedules,qv_attacks,sentiment,healthcare} worst_case worst_case_known_public; do
  run "$space"
done
for space in backdoors rivals aimed_attacks cross_device resnet18_batchnorm tailor_unknowns gaa_unknowns; do
  run "$space"
done
run rlr_fashion
run byzfl_heat_map
run distilbert_lora --download
for space in fashion_main mnist_{seeds,non_iid,four_byzantine,public_fraction,poisoned_public,unexpected} \
  mnist_{rejection,subsampling,dynamic,partial_knowledge}; do
  run "$space" --set rounds=1500 --set eval_every=250
done
run mnist_cost --set rounds=300 # a timing, so the machine should be quiet
run mnist_pools --set rounds=500 --set eval_every=250
run cifar10_main --set rounds=150 --set eval_every=50 --set lr=0.05 \
  --set 'attack={name: reverse, epsilon: 0.1}' --set 'dataset={name: npz, path: cifar10_subset.npz}'
run gaa_cifar10 --set rounds=600 --set seed=0 --set attack=sign_flip \
  --set 'dataset={name: npz, path: cifar10_subset.npz}'

.venv/bin/tailorbench pack results/reference
plots=$(mktemp -d)
.venv/bin/tailorbench plot results/reference/mnist_main --kind curves --out "$plots" \
  --where=defense={oracle,server_only,krum,comed,uniform_mix,robust_tailor}
cp "$plots"/curves-*.png docs/mnist_main.png

#!/usr/bin/env bash
# Rebuilds assets/models and assets/recorded; with --recorded-only, just the second.
# Run it in a scratch folder where data/cifar10 holds CIFAR-10 in the Hugging Face Hub's Parquet layout.
set -euo pipefail
assets="$(cd "$(dirname "$0")/../assets" && pwd)"

bundle() {
    local file="$1.safetensors"
    explorer train data/cifar10 "${@:2}" --precision bfloat16 --output "$file"
    explorer fit-reverser "$file" data/cifar10 --limit 10000 --output "$file"
    cp "$file" "$assets/models/"
}

if [ "${1:-}" != --recorded-only ]; then
    bundle cifar10-standard --method standard --epochs 10
    bundle cifar10-robust --method fast --epochs 12
    bundle cifar10-vit --method standard --architecture small-vit --token-drop 0.75 --epochs 14
    bundle cifar10-smooth --method gaussian --sigma 0.25 --epochs 10
fi

for model in cifar10-standard cifar10-robust; do
    explorer evaluate "$model" data/cifar10 --limit 1000 --eps {0.5,1,2,4,6,8,12,16}/255 --numbers-only --output report.safetensors
    cp report.safetensors "$assets/recorded/evaluate-$model-linf.safetensors"
done
explorer search mnist-sample --output search.safetensors
explorer certify cifar10-smooth data/cifar10 --limit 300 --sigma 0.25 --n 10000 --output certify.safetensors
cp search.safetensors certify.safetensors "$assets/recorded/"

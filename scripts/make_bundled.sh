#!/usr/bin/env bash
# Rebuilds assets/models, assets/defences and assets/recorded.
# With arguments it runs one step, such as `certify cifar10-smooth 0.25`.
# Run it in a scratch folder where data/cifar10 and data/mnist hold those sets in the Hugging Face Hub's Parquet layout,
# and imagenet/train and imagenet/test hold photographs in a folder for each WordNet id.
set -euo pipefail
root="$(cd "$(dirname "$0")/.." && pwd)"
deit=timm/deit_tiny_patch16_224.fb_in1k

train_cifar10() {
    explorer train data/cifar10 "${@:2}" --optimiser muon --batch-size 256 --precision bfloat16 --output "$1.safetensors"
}

train_mnist() {
    explorer train data/mnist --exclude mnist-sample --architecture small-cnn "${@:2}" \
        --optimiser muon --precision bfloat16 --output "$1.safetensors"
}

train() {
    train_cifar10 first-stage --method standard --epochs 12
    train_cifar10 cifar10-standard --method standard --architecture first-stage.safetensors --epochs 12 --learning-rate 0.01
    train_cifar10 robust-first-stage --method fast --no-project --epochs 20
    train_cifar10 cifar10-robust --method trades --architecture robust-first-stage.safetensors --steps 3 --epochs 2 \
        --learning-rate 0.004
    train_cifar10 cifar10-vit --method standard --architecture small-vit --token-drop 0.75 --epochs 16
    train_cifar10 cifar10-smooth --method gaussian --sigma 0.25 --consistency 5 --width 32 --epochs 14
    train_mnist mnist-standard --method standard --epochs 3
    for method in pgd mixed-pgd alp; do train_mnist "mnist-$method" --method "$method" --eps 0.3 --steps 8 --epochs 3; done
    for method in clp logit-squeezing; do train_mnist "mnist-$method" --method "$method" --epochs 6; done
    train_mnist mnist-smooth --method gaussian --sigma 0.5 --consistency 5 --epochs 5
}

bundle() {
    for model; do
        # mnist-sample's train split has none of its test digits.
        images=$([[ $model == mnist-* ]] && echo mnist-sample || echo "data/cifar10 --limit 5000")
        explorer fit-reverser "$model.safetensors" $images --output "$model.safetensors"
        cp "$model.safetensors" "$root/assets/models/"
    done
}

record() {
    explorer "${@:2}" --output "$1.safetensors"
    cp "$1.safetensors" "$root/assets/recorded/"
}

evaluate() {
    record "evaluate-$1-linf" evaluate "$1" data/cifar10 --limit 1000 --eps {0.5,1,2,4,6,8,12,16}/255 --numbers-only
}

certify() {
    record "certify-$1-$2" certify "$1" "data/${1%-*}" --limit "${3:-500}" --sigma "$2" --n "${4:-10000}"
}

# The arguments: the data set, the row's name, and robustify's options. Without options, it is plain smoothing.
black_box() {
    local model="$1-standard" sigma=$([ "$1" = mnist ] && echo 0.5 || echo 0.25)
    if [ $# -gt 2 ]; then
        explorer robustify "$model" "data/$1" --sigma "$sigma" "${@:3}" --output "$1-$2.safetensors"
        model="$1-$2.safetensors"
    fi
    record "black-box-$1-$2" certify "$model" "data/$1" --limit 500 --sigma "$sigma" --n 300 --n0 20
}

black_box_mnist() {
    local common=(--limit 12000 --batch-size 16 --denoiser-epochs 0)
    local queried=("${common[@]}" --epochs 10 --query-budget 1000000)
    black_box mnist 0-plain
    black_box mnist 1-mse "${common[@]}" --estimator mse
    black_box mnist 2-fo "${common[@]}" --estimator first-order
    black_box mnist 3-fo-ae "${common[@]}" --estimator first-order --autoencoder
    black_box mnist 4-zo "${queried[@]}" --estimator rge --no-autoencoder
    for q in 020 100 192; do black_box mnist "5-zo-ae-$q" "${queried[@]}" --estimator rge --directions $((10#$q)); done
    black_box mnist 6-zo-ae-cge "${queried[@]}" --estimator cge --differences forward
    cp mnist-6-zo-ae-cge.safetensors "$root/assets/defences/mnist-zo-denoised.safetensors"
    record reconstruction defend-reconstructor mnist-sample mnist-sample --sigma 0.2 --no-autoencoder \
        --differences forward --epochs 1 --batch-size 16 --denoiser-epochs 0
}

denoiser_cifar10() {
    black_box cifar10 1-fo --estimator first-order --depth 7 --width 96 --fold 4 --epochs 6 --batch-size 128 \
        --optimiser muon --learning-rate 0.01
    cp cifar10-1-fo.safetensors "$root/assets/defences/cifar10-denoised.safetensors"
}

black_box_cifar10() {
    black_box cifar10 0-plain
    denoiser_cifar10
    black_box cifar10 2-zo-ae-cge --estimator cge --differences forward --limit 20000 --batch-size 16 --query-budget 200000
    cp cifar10-2-zo-ae-cge.safetensors "$root/assets/defences/cifar10-zo-denoised.safetensors"
}

defences_mnist() {
    record defences-mnist compare-defences mnist-{standard,logit-squeezing,clp,mixed-pgd,pgd,alp} data/mnist \
        --limit 1000 --eps 0.3
}

defences_cifar10() {
    record defences-cifar10 compare-defences cifar10-{standard,robust} data/cifar10 --limit 1000 --steps 100 --restarts 3
}

sweep() {
    record "sweep-$1" sweep-pairing data/mnist data/mnist --exclude mnist-sample --method "$1" --eps 0.3 \
        --test-count 300 --precision bfloat16 "${@:2}"
}

reversal() {
    record "reversal-$1" compare-reversal "$1" data/cifar10 --limit 1000 --eps 8/255
}

causes_cifar10() {
    explorer attack cifar10-vit data/cifar10 --limit 300 --eps 8/255 --output attack.safetensors
    explorer reverse cifar10-vit attack.safetensors --output reversal.safetensors
    record effects-cifar10-vit compare-effects cifar10-vit attack.safetensors --reversal reversal.safetensors
    record detectors-cifar10-vit compare-detectors cifar10-vit data/cifar10 --limit 500 --calibration data/cifar10
}

causes_imagenet() {
    explorer attack "$deit" imagenet --limit 40 --eps 4/255 --output photos.safetensors
    record effects-deit-tiny compare-effects "$deit" photos.safetensors
    record detectors-deit-tiny compare-detectors "$deit" imagenet --limit 60 --calibration imagenet --eps 4/255
}

search_mnist() {
    record search-mnist search mnist-sample --preset small
}

search_cifar10() {
    record search-cifar10 search data/cifar10 --preset small
}

everything() {
    train
    bundle cifar10-{standard,robust,vit,smooth} mnist-{standard,pgd,mixed-pgd,alp,clp,logit-squeezing,smooth}
    for model in cifar10-{standard,robust}; do evaluate "$model" && reversal "$model"; done
    certify cifar10-smooth 0.25
    certify cifar10-smooth 0.5 300 1000
    certify mnist-smooth 0.5
    black_box_mnist
    black_box_cifar10
    defences_mnist
    defences_cifar10
    sweep alp --limit 15000 --steps 8 --epochs 3
    sweep clp --limit 15000 --epochs 8
    sweep logit-squeezing --epochs 6
    causes_cifar10
    causes_imagenet
    search_mnist
    search_cifar10
    python "$root/scripts/write_cards.py" data
}

"${@:-everything}"

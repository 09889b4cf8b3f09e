"""The public verbs. Do not edit: scripts/write_api.py writes this from verbs.py and the settings files."""

# mypy: disable-error-code="empty-body"
from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from explorer.attacks.attack import Attacks
from explorer.attacks.landscape import LandscapeResult
from explorer.attacks.result import AttackResult, EvaluationResult
from explorer.attacks.settings import AttackFunction
from explorer.calls import verb
from explorer.causal.attributions import AttributionResult
from explorer.causal.compare_effects import EffectComparison
from explorer.causal.detect import DetectionResult
from explorer.causal.detector_comparison import DetectorComparison
from explorer.causal.result import EffectResult
from explorer.core.classifier import Classifier
from explorer.core.result import ImageResult
from explorer.core.storage import PathLike
from explorer.data.labels import Classes
from explorer.data.load import ImageSource
from explorer.models.load import ModelSource
from explorer.nas.result import SearchResult
from explorer.reversal.bidirectional import BidirectionalNetwork
from explorer.reversal.comparison import ReversalComparison
from explorer.reversal.result import ReversalResult
from explorer.smoothing.bracket import BracketResult
from explorer.smoothing.predict import PredictionResult
from explorer.smoothing.reconstruction import ReconstructionResult
from explorer.smoothing.result import CertificationResult
from explorer.smoothing.robustify import RobustifyResult
from explorer.training.compare import Models
from explorer.training.comparison import DefenceComparison
from explorer.training.result import TrainingResult
from explorer.training.start import Architecture


@verb
def attack(
    model: ModelSource, images: ImageSource, method: str | AttackFunction = 'pgd', *, target: Classes | None = None,
    surrogate: ModelSource | None = None, eps: float | str | None = None, norm: str = 'linf',
    numbers_only: bool = False, steps: int | None = None, step_size: float | str | None = None, loss: str | None = None,
    restarts: int = 1, eot: int = 1, stop_early: bool = False, name: str | None = None, seed: int = 0,
    client: Any = None, checkpoint: PathLike | None = None,
) -> AttackResult:  # fmt: skip
    """Look for adversarial images.

    Args:
        model: A name, a path or an nn.Module, as for `load_model`.
        images: A name, a path, a Dataset, an array or a result, as for `load_images`.
        method: The attack. From Python, also your own fn(model, x, y, eps), which returns images. One of: pgd, fgsm,
            apgd, cw, fmn, fab, square, noise.
        target: A class index or name, one for each image, random or least-likely.
        surrogate: Another model, on which the attack is made before it is transferred.
        eps: The budget in pixel units: 8/255 in linf, 0.5 in l2, unbounded for cw, fmn and fab.
        norm: The norm of the budget. One of: linf, l2.
        numbers_only: Keep no images in the result, which then needs next to no memory or disk.
        steps: Steps: 20 for pgd, 100 for apgd, fmn, fab and each round of cw, 5,000 for square.
        step_size: A pgd step: eps / 4, or 2.5 eps / steps if longer.
        loss: ce for fgsm, pgd and apgd; else margin. One of: ce, dlr, margin.
        restarts: Runs from different random starts; each image keeps its best.
        eot: Passes averaged at each step, for a model that is random.
        stop_early: Leave each image as soon as it is misclassified.
        name: What tables and pictures call the attack, if not by its own name.
        seed: Seed of every random draw.
        client: A Dask scheduler's address, or a client, whose workers then share the images.
        checkpoint: A file that keeps the finished work. The same call goes on from it.
    """


@verb
def evaluate(
    model: ModelSource, images: ImageSource, *, eps: float | str | Sequence[float | str] | None = None,
    extra: Attacks = (), numbers_only: bool = False, norm: str = 'linf', preset: str = 'default', seed: int = 0,
    client: Any = None, checkpoint: PathLike | None = None,
) -> EvaluationResult:  # fmt: skip
    """Measure robust accuracy under a cascade of attacks.

    An image counts only if it survives every attack. Read the result's `warnings`.

    Args:
        model: A name, a path or an nn.Module, as for `load_model`.
        images: A name, a path, a Dataset, an array or a result, as for `load_images`.
        eps: The budget in pixel units, or several for the curve: 8/255 in linf, 0.5 in l2.
        extra: More attacks for the worst case: methods or, from Python, your own fn(model, x, y, eps).
        numbers_only: Keep no images in the result, which then needs next to no memory or disk.
        norm: The norm of the budget. One of: linf, l2.
        preset: thorough also spends full budgets on every survivor. One of: default, thorough.
        seed: Seed of every random draw.
        client: A Dask scheduler's address, or a client, whose workers then share the images.
        checkpoint: A file that keeps the finished work. The same call goes on from it.
    """


@verb
def load_adversarial(
    model: ModelSource, images: ImageSource, adversarial: ImageSource, *, target: Classes | None = None,
    eps: float | str | None = None, norm: str = 'linf', numbers_only: bool = False, name: str = 'Imported images',
    project: bool = False, client: Any = None, checkpoint: PathLike | None = None,
) -> AttackResult:  # fmt: skip
    """Judge adversarial images that were made elsewhere.

    The images are judged against their clean images and the budget, as if `attack` had made them.

    Args:
        model: A name, a path or an nn.Module, as for `load_model`.
        images: A name, a path, a Dataset, an array or a result, as for `load_images`.
        adversarial: At the model's size. Files pair by name, arrays by position.
        target: The classes that the attack aimed at, if it was targeted.
        eps: The budget in pixel units, such as 8/255.
        norm: The norm of the budget. One of: linf, l2.
        numbers_only: Keep no images in the result, which then needs next to no memory or disk.
        name: What tables and pictures call the attack.
        project: Bring images that are over budget into it, and judge those.
        client: A Dask scheduler's address, or a client, whose workers then share the images.
        checkpoint: A file that keeps the finished work. The same call goes on from it.
    """


@verb
def export(
    model: ModelSource, result: AttackResult, folder: PathLike,
) -> AttackResult:  # fmt: skip
    """Write an attack as PNG files, arrays and a table.

    png/ has each 8-bit image that still fools the model. The result is the verdict on those files, read back.

    Args:
        model: A name, a path or an nn.Module, as for `load_model`.
        result: From `attack` or `evaluate`. Index it for the images that you want.
        folder: A new folder.
    """


@verb
def loss_landscape(
    model: ModelSource, result: AttackResult, *, points: int = 25, reach: float | str = 1.5, seed: int = 0,
    client: Any = None, checkpoint: PathLike | None = None,
) -> LandscapeResult:  # fmt: skip
    """Map the loss around the images of an attack.

    Along each perturbation, and along a random one of the same size.

    Args:
        model: A name, a path or an nn.Module, as for `load_model`.
        result: From `attack` or `evaluate`. Index it for the images that you want.
        points: Points along each side of the grid.
        reach: How far the grid goes, in multiples of the attack's perturbation.
        seed: Seed of every random draw.
        client: A Dask scheduler's address, or a client, whose workers then share the images.
        checkpoint: A file that keeps the finished work. The same call goes on from it.
    """


@verb
def attributions(
    model: ModelSource, images: ImageSource, method: str = 'integrated-gradients', *, layer: str | None = None,
    client: Any = None, checkpoint: PathLike | None = None,
) -> AttributionResult:  # fmt: skip
    """Attribute predictions to pixels.

    The result of an attack gets maps of its clean images too.

    Args:
        model: A name, a path or an nn.Module, as for `load_model`.
        images: A name, a path, a Dataset, an array or a result, as for `load_images`.
        method: How a logit is attributed. One of: integrated-gradients, grad-cam.
        layer: For grad-cam: a name from named_modules(). By default, the last layer that has a map.
        client: A Dask scheduler's address, or a client, whose workers then share the images.
        checkpoint: A file that keeps the finished work. The same call goes on from it.
    """


@verb
def reverse(
    model: ModelSource, images: ImageSource, *, eps: float | str | None = None, preset: str = 'quick',
    norm: str = 'linf', steps: int | None = None, views: int = 4, anchored: bool | None = None,
    prior: float | str = 0.0, replay: bool = False, seed: int = 0, client: Any = None,
    checkpoint: PathLike | None = None,
) -> ReversalResult:  # fmt: skip
    """Run the reverse attack.

    The model needs a contrastive head: a bundled model has one, and `fit_reverser` adds one.

    Args:
        model: A name, a path or an nn.Module, as for `load_model`.
        images: A name, a path, a Dataset, an array or a result, as for `load_images`.
        eps: The reversal's own budget: in linf 8/255 for quick, 16/255 for paper.
        preset: quick: 10 anchored steps. paper: 40 from a random start. One of: quick, paper.
        norm: The norm of the budget. One of: linf, l2.
        steps: Steps of the reversal.
        views: Views of the image at each step.
        anchored: Pull the image towards mild views, not harsh views to each other.
        prior: Weight of |r|², a Gaussian prior that holds the image near the input.
        replay: Keep the image, the logits and the loss after every step.
        seed: Seed of every random draw.
        client: A Dask scheduler's address, or a client, whose workers then share the images.
        checkpoint: A file that keeps the finished work. The same call goes on from it.
    """


@verb
def defended(
    model: ModelSource, *, seed: int | None = None, eps: float | str | None = None, preset: str = 'quick',
    norm: str = 'linf', steps: int | None = None, views: int = 4, anchored: bool | None = None,
    prior: float | str = 0.0, replay: bool = False,
) -> Classifier:  # fmt: skip
    """Make a model that reverses before it classifies.

    An ordinary model, for `attack` and `evaluate` too. Its gradient takes the reversal for a constant (BPDA).

    Args:
        model: A name, a path or an nn.Module, as for `load_model`.
        seed: Fix the random views. Without it they are fresh at each call, so attack with `eot`.
        eps: The reversal's own budget: in linf 8/255 for quick, 16/255 for paper.
        preset: quick: 10 anchored steps. paper: 40 from a random start. One of: quick, paper.
        norm: The norm of the budget. One of: linf, l2.
        steps: Steps of the reversal.
        views: Views of the image at each step.
        anchored: Pull the image towards mild views, not harsh views to each other.
        prior: Weight of |r|², a Gaussian prior that holds the image near the input.
        replay: Keep the image, the logits and the loss after every step.
    """


@verb
def fit_reverser(
    model: ModelSource, clean_images: ImageSource, *, layer: str | None = None, image_count: int = 5000, views: int = 6,
    updates: int = 600, bank_size: int = 1024, digits: bool | None = None, seed: int = 0, client: Any = None,
    checkpoint: PathLike | None = None,
) -> Classifier:  # fmt: skip
    """Fit a contrastive head for the reverse attack.

    The result is the same classifier with a head, ready for `reverse`. The model passed is unchanged.

    Args:
        model: A name, a path or an nn.Module, as for `load_model`.
        clean_images: Like those that will be reversed, with or without labels. Thousands work best.
        layer: The layer whose output is the features. By default, they are the last layer's input.
        image_count: The most images to fit on.
        views: Views of each image whose features are cached.
        updates: Updates of the head.
        bank_size: Clean embeddings kept as negatives.
        digits: No mirroring or recolouring: on for grey images and classes 0 to 9.
        seed: Seed of every random draw.
        client: A Dask scheduler's address, or a client, whose workers then share the images.
        checkpoint: A file that keeps the finished work. The same call goes on from it.
    """


@verb
def fit_bidirectional(
    parents: Mapping[str, Sequence[str]], data: Mapping[str, Any], *, composite: Sequence[Sequence[str]] = (),
    factor: str = 'mlp', depth: int = 2, width: int = 64, updates: int = 1000, composite_weight: float | str = 0.5,
    seed: int = 0,
) -> BidirectionalNetwork:  # fmt: skip
    """Fit a Gaussian factor for each variable of a graph, by maximum likelihood.

    Args:
        parents: Each variable's parents. A name that is only ever a parent is always given.
        data: Each variable's values, a number or a vector for each row.
        composite: Sets of variables that training also infers from the rest.
        factor: mlp gives a mean and a variance; npn carries both through. One of: mlp, npn.
        depth: Hidden layers of each factor. With 0, its mean is linear.
        width: Units in each of them.
        updates: Updates, on up to 512 rows each.
        composite_weight: Weight of the loss on inferred values, if any are.
        seed: Seed of every random draw.
    """


@verb
def compare_reversal(
    model: ModelSource, images: ImageSource, *, eps: float | str | None = None, preset: str = 'quick',
    norm: str = 'linf', steps: int | None = None, views: int = 4, anchored: bool | None = None,
    prior: float | str = 0.0, reversal_eps: float | str | None = None, adaptive_count: int = 200,
    adaptive_steps: int = 20, eot: int = 8, seed: int = 0, client: Any = None, checkpoint: PathLike | None = None,
) -> ReversalComparison:  # fmt: skip
    """Test the reverse attack against plain and adaptive attacks.

    Accuracy with the reversal, without it, and with noise in its place.

    Args:
        model: A name, a path or an nn.Module, as for `load_model`.
        images: A name, a path, a Dataset, an array or a result, as for `load_images`.
        eps: The attacks' budget in pixel units: 8/255 in linf, 0.5 in l2.
        preset: quick: 10 anchored steps. paper: 40 from a random start. One of: quick, paper.
        norm: The norm of the budget. One of: linf, l2.
        steps: Steps of the reversal.
        views: Views of the image at each step.
        anchored: Pull the image towards mild views, not harsh views to each other.
        prior: Weight of |r|², a Gaussian prior that holds the image near the input.
        reversal_eps: The reversal's: eps for quick, 2 eps for paper.
        adaptive_count: Images for the adaptive attacks and the curve, which cost most.
        adaptive_steps: Steps of the adaptive attacks.
        eot: Reversals averaged at each step of the attack through the reversal.
        seed: Seed of every random draw.
        client: A Dask scheduler's address, or a client, whose workers then share the images.
        checkpoint: A file that keeps the finished work. The same call goes on from it.
    """


@verb
def causal_effects(
    model: ModelSource, images: ImageSource, *, explain: Classes = 'predicted', patch_size: int | None = None,
    region: int = 1, measure: str = 'log-odds', exact: bool = True, client: Any = None,
    checkpoint: PathLike | None = None,
) -> EffectResult:  # fmt: skip
    """Measure each patch's effect.

    An effect is how far one class's log-odds fall when the patch is taken away.

    A ViT from timm, torchvision or Hugging Face loses the patch's token. Any other model gets occlusion.

    Args:
        model: A name, a path or an nn.Module, as for `load_model`.
        images: A name, a path, a Dataset, an array or a result, as for `load_images`.
        explain: predicted, label, or a class index or name, for all images or for each.
        patch_size: Side of an occluded square: 1/14 of the image, at least 4.
        region: Take away squares of this many patches a side.
        measure: What an effect is a fall in. One of: log-odds, probability.
        exact: Remove each patch in turn. Otherwise estimate all effects from one gradient.
        client: A Dask scheduler's address, or a client, whose workers then share the images.
        checkpoint: A file that keeps the finished work. The same call goes on from it.
    """


@verb
def compare_effects(
    model: ModelSource, attack: AttackResult, *, reversal: ImageResult | None = None, patch_size: int | None = None,
    region: int = 1, measure: str = 'log-odds', client: Any = None, checkpoint: PathLike | None = None,
) -> EffectComparison:  # fmt: skip
    """Compare effect maps before and after an attack.

    The sparsity, roughness and texture of exact maps are measured, for the attack's successes.

    Args:
        model: A name, a path or an nn.Module, as for `load_model`.
        attack: From `attack` or `evaluate`. Index it for the images that you want.
        reversal: The reversal of that attack, as a third stage.
        patch_size: Side of an occluded square: 1/14 of the image, at least 4.
        region: Take away squares of this many patches a side.
        measure: What an effect is a fall in. One of: log-odds, probability.
        client: A Dask scheduler's address, or a client, whose workers then share the images.
        checkpoint: A file that keeps the finished work. The same call goes on from it.
    """


@verb
def detect(
    model: ModelSource, images: ImageSource, *, calibration: ImageSource, false_alarm: float | str = 0.05,
    groups: int = 8, score: str = 'features', client: Any = None, checkpoint: PathLike | None = None,
) -> DetectionResult:  # fmt: skip
    """Flag images whose groups of patches disagree with the whole.

    Args:
        model: A name, a path or an nn.Module, as for `load_model`.
        images: A name, a path, a Dataset, an array or a result, as for `load_images`.
        calibration: Clean images, which set the threshold. Best if unseen in training.
        false_alarm: The fraction of clean images that may be flagged.
        groups: Interleaved groups of patches: 2, 4 or 8.
        score: Compare the groups' features, or their probabilities by KL. One of: features, kl.
        client: A Dask scheduler's address, or a client, whose workers then share the images.
        checkpoint: A file that keeps the finished work. The same call goes on from it.
    """


@verb
def compare_detectors(
    model: ModelSource, images: ImageSource, *, calibration: ImageSource, eps: float | str | None = None,
    false_alarm: float | str = 0.05, groups: int = 8, score: str = 'features', norm: str = 'linf',
    calibration_count: int = 1000, adaptive_steps: int = 20, seed: int = 0, client: Any = None,
    checkpoint: PathLike | None = None,
) -> DetectorComparison:  # fmt: skip
    """Test the detector beside its baselines.

    ROC curves of `detect`, confidence alone and feature squeezing, under full, minimal and adaptive attacks.

    Args:
        model: A name, a path or an nn.Module, as for `load_model`.
        images: A name, a path, a Dataset, an array or a result, as for `load_images`.
        calibration: Clean images, which set the threshold. Best if unseen in training.
        eps: The attacks' budget in pixel units: 8/255 in linf, 0.5 in l2.
        false_alarm: The fraction of clean images that may be flagged.
        groups: Interleaved groups of patches: 2, 4 or 8.
        score: Compare the groups' features, or their probabilities by KL. One of: features, kl.
        norm: The norm of the budget. One of: linf, l2.
        calibration_count: The most calibration images to use.
        adaptive_steps: Steps of the attack on the detector.
        seed: Seed of every random draw.
        client: A Dask scheduler's address, or a client, whose workers then share the images.
        checkpoint: A file that keeps the finished work. The same call goes on from it.
    """


@verb
def certify(
    model: ModelSource, images: ImageSource, *, decide_at: Sequence[float] | None = None, sigma: float | str = 0.25,
    n: int = 10000, alpha: float | str = 0.001, n0: int = 100, seed: int = 0, client: Any = None,
    checkpoint: PathLike | None = None,
) -> CertificationResult:  # fmt: skip
    """Certify by randomized smoothing.

    The class that `model` returns most often under Gaussian noise is certified within an L2 radius.

    Args:
        model: A name, a path or an nn.Module, as for `load_model`.
        images: A name, a path, a Dataset, an array or a result, as for `load_images`.
        decide_at: Radii of interest. Sampling stops once each is certified or out of reach.
        sigma: Standard deviation of the noise, in pixel units.
        n: Noisy copies that vote.
        alpha: The chance, for each image, of a false answer.
        n0: Separate copies that pick the class.
        seed: Seed of every random draw.
        client: A Dask scheduler's address, or a client, whose workers then share the images.
        checkpoint: A file that keeps the finished work. The same call goes on from it.
    """


@verb
def predict(
    model: ModelSource, images: ImageSource, *, sigma: float | str = 0.25, n: int = 10000, alpha: float | str = 0.001,
    seed: int = 0, client: Any = None, checkpoint: PathLike | None = None,
) -> PredictionResult:  # fmt: skip
    """Classify by the smoothed classifier.

    The class that `model` returns most often under noise; it is another with chance at most `alpha`.

    Args:
        model: A name, a path or an nn.Module, as for `load_model`.
        images: A name, a path, a Dataset, an array or a result, as for `load_images`.
        sigma: Standard deviation of the noise, in pixel units.
        n: Noisy copies that vote.
        alpha: The chance, for each image, of a false answer.
        seed: Seed of every random draw.
        client: A Dask scheduler's address, or a client, whose workers then share the images.
        checkpoint: A file that keeps the finished work. The same call goes on from it.
    """


@verb
def bracket(
    model: ModelSource, images: ImageSource, *, sigma: float | str = 0.25, n: int = 10000, alpha: float | str = 0.001,
    n0: int = 100, seed: int = 0, client: Any = None, checkpoint: PathLike | None = None,
) -> BracketResult:  # fmt: skip
    """Certify, and attack the smoothed classifier.

    The smallest L2 attack is sought, and counts only if PREDICT, on fresh draws, returns another class.

    Args:
        model: A name, a path or an nn.Module, as for `load_model`.
        images: A name, a path, a Dataset, an array or a result, as for `load_images`.
        sigma: Standard deviation of the noise, in pixel units.
        n: Noisy copies that vote.
        alpha: The chance, for each image, of a false answer.
        n0: Separate copies that pick the class.
        seed: Seed of every random draw.
        client: A Dask scheduler's address, or a client, whose workers then share the images.
        checkpoint: A file that keeps the finished work. The same call goes on from it.
    """


@verb
def robustify(
    black_box: ModelSource | Callable[[Any], Any], images: ImageSource, *, device: str | None = None,
    sigma: float | str = 0.25, estimator: str = 'cge', directions: int = 192, differences: str = 'central',
    mu: float | str = 0.005, preset: str = 'quick', autoencoder: bool | None = None, latent: int = 192,
    depth: int | None = None, width: int | None = None, fold: int = 1, optimiser: str = 'adamw',
    epochs: int | None = None, autoencoder_epochs: int | None = None, denoiser_epochs: int | None = None,
    batch_size: int | None = None, learning_rate: float | str | None = None, query_budget: int | None = None,
    seed: int = 0, checkpoint: PathLike | None = None,
) -> RobustifyResult:  # fmt: skip
    """Train a denoiser in front of a black box.

    `certify` can then smooth the denoiser and the classifier together. The images need no labels.

    Args:
        black_box: A model, or any function from a batch of NCHW pixels to scores, in NumPy or PyTorch.
        images: A name, a path, a Dataset, an array or a result, as for `load_images`.
        device: cuda, mps or cpu. By default, the first of them that is there.
        sigma: Standard deviation of the noise, in pixel units.
        estimator: cge and rge only query; mse never asks. One of: cge, rge, first-order, mse.
        directions: q: the random directions of rge, for each image.
        differences: For cge. forward takes half the queries. One of: central, forward.
        mu: The step of the finite differences.
        preset: quick suits a CPU. paper is the paper's size, for a GPU. One of: quick, paper.
        autoencoder: Estimate in an autoencoder's latent: on for cge and rge.
        latent: About how many numbers that latent has.
        depth: Convolutions of the DnCNN: 4; 17 for paper.
        width: Their channels: 16; 64 for paper.
        fold: The DnCNN takes squares of this many pixels a side as one.
        optimiser: muon learns faster, at a learning_rate near 0.02. One of: adamw, muon.
        epochs: Passes over the images: 2; 200 for paper.
        autoencoder_epochs: Passes that first train the autoencoder: 5; 600 for paper.
        denoiser_epochs: Passes that first train the denoiser by MSE: 1; 0 for paper.
        batch_size: Images in each update: 32; 256 for paper.
        learning_rate: The peak rate: 0.005; 0.001 for paper.
        query_budget: The most queries to make. Training is shortened to fit.
        seed: Seed of every random draw.
        checkpoint: A file that keeps the finished work. The same call goes on from it.
    """


@verb
def defend_reconstructor(
    images: ImageSource, test_images: ImageSource, *, device: str | None = None, eps: float | str = 0.5,
    sigma: float | str = 0.25, estimator: str = 'cge', directions: int = 192, differences: str = 'central',
    mu: float | str = 0.005, preset: str = 'quick', autoencoder: bool | None = None, latent: int = 192,
    depth: int | None = None, width: int | None = None, fold: int = 1, optimiser: str = 'adamw',
    epochs: int | None = None, autoencoder_epochs: int | None = None, denoiser_epochs: int | None = None,
    batch_size: int | None = None, learning_rate: float | str | None = None, query_budget: int | None = None,
    test_count: int = 100, seed: int = 0, checkpoint: PathLike | None = None,
) -> ReconstructionResult:  # fmt: skip
    """Defend a black-box image reconstructor.

    A reconstructor is trained and defended, and its error under attack is measured before and after.

    Args:
        images: A name, a path, a Dataset, an array or a result, as for `load_images`.
        test_images: The images to measure on.
        device: cuda, mps or cpu. By default, the first of them that is there.
        eps: The L2 budget of the attack on the measurements.
        sigma: Standard deviation of the noise, in pixel units.
        estimator: cge and rge only query; mse never asks. One of: cge, rge, first-order, mse.
        directions: q: the random directions of rge, for each image.
        differences: For cge. forward takes half the queries. One of: central, forward.
        mu: The step of the finite differences.
        preset: quick suits a CPU. paper is the paper's size, for a GPU. One of: quick, paper.
        autoencoder: Estimate in an autoencoder's latent: on for cge and rge.
        latent: About how many numbers that latent has.
        depth: Convolutions of the DnCNN: 4; 17 for paper.
        width: Their channels: 16; 64 for paper.
        fold: The DnCNN takes squares of this many pixels a side as one.
        optimiser: muon learns faster, at a learning_rate near 0.02. One of: adamw, muon.
        epochs: Passes over the images: 2; 200 for paper.
        autoencoder_epochs: Passes that first train the autoencoder: 5; 600 for paper.
        denoiser_epochs: Passes that first train the denoiser by MSE: 1; 0 for paper.
        batch_size: Images in each update: 32; 256 for paper.
        learning_rate: The peak rate: 0.005; 0.001 for paper.
        query_budget: The most queries to make. Training is shortened to fit.
        test_count: The most test images.
        seed: Seed of every random draw.
        checkpoint: A file that keeps the finished work. The same call goes on from it.
    """


@verb
def search(
    images_or_table: ImageSource | Callable[[dict[str, str]], float] = 'mnist-sample', *, reward: str | None = None,
    edges: Sequence[str] | None = None, operations: Sequence[str] | None = None, device: str | None = None,
    eps: float | str | None = None, rule: str = 'tuned', rounds: int = 3, smoothing: float | str | None = None,
    exploration: float | str | None = None, baselines: bool | None = None, noise: float | str = 0.0,
    preset: str = 'demo', cells: int | None = None, nodes: int | None = None, channels: int | None = None,
    stem_stride: int | None = None, head_grid: int | None = None, warmup: int | None = None, updates: int | None = None,
    batch_size: int | None = None, validation_count: int | None = None, seed: int = 0,
    checkpoint: PathLike | None = None,
) -> SearchResult:  # fmt: skip
    """Search for a robust architecture, on images or in a CSV table.

    Args:
        images_or_table: Labelled images, a CSV table, or a function from {edge: name} to a reward.
        reward: The table's column of rewards: pgd_8 by default.
        edges: For a function: the names of the edges.
        operations: For a function: the names of the operations.
        device: cuda, mps or cpu. By default, the first of them that is there.
        eps: The attack's linf budget: 0.1 for grey images, 8/255 for colour.
        rule: The anti-bandit rule, ours or the paper's; or a baseline. One of: tuned, published, ucb, random.
        rounds: T: samples for each remaining operation between two prunings.
        smoothing: Lambda, the newest reward's weight: 0.7 for published.
        exploration: Scale of sqrt(2 ln N / n): 1; for tuned, 0.1 of the rewards' spread.
        baselines: Also run plain UCB and random search: on for a table.
        noise: For a table or a function: Gaussian noise to add to each reward.
        preset: The sizes below. paper needs a GPU. One of: demo, small, paper.
        cells: Cells, each searched separately.
        nodes: Inner nodes of a cell; 4 gives 10 edges.
        channels: Width of the first cell.
        stem_stride: Stride of the first convolution.
        head_grid: Side of the grid that the classifier pools to.
        warmup: Training batches on random paths, before the first reward.
        updates: Training batches a trial; for paper, an epoch.
        batch_size: Images in a training batch.
        validation_count: Held-out images behind each reward.
        seed: Seed of every random draw.
        checkpoint: A file that keeps the finished work. The same call goes on from it.
    """


@verb
def train(
    images: ImageSource, method: str = 'standard', *, architecture: Architecture = 'small-resnet',
    device: str | None = None, exclude: ImageSource | None = None, eps: float | str | None = None, epochs: int = 10,
    width: int | None = None, batch_size: int = 128, optimiser: str | None = None,
    learning_rate: float | str | None = None, norm: str = 'linf', steps: int = 7, step_size: float | str | None = None,
    target: str | None = None, project: bool | None = None, ramp: float | str | None = None,
    clean_weight: float | str | None = None, adversarial_weight: float | str | None = None,
    pairing_weight: float | str | None = None, pair: str | None = None, sigma: float | str | None = None,
    consistency: float | str | None = None, token_drop: float | str = 0.0, flip: bool | None = None,
    validation: float | str = 0.02, precision: str | None = None, seed: int = 0, checkpoint: PathLike | None = None,
) -> TrainingResult:  # fmt: skip
    """Train a classifier.

    Args:
        images: A name, a path, a Dataset, an array or a result, as for `load_images`.
        method: The defence. One of: standard, gaussian, fast, pgd, trades, mixed-pgd, alp, clp, logit-squeezing.
        architecture: small-resnet, small-vit, small-cnn; a search's design or JSON file; or a model to start from.
        device: cuda, mps or cpu. By default, the first of them that is there.
        exclude: Images to keep out of the run, such as a test set.
        eps: The inner attack's budget in pixel units: 8/255 in linf, 0.5 in l2.
        epochs: Passes over the training images.
        width: Channels of small-resnet's first layer: 48.
        batch_size: Images in each update.
        optimiser: sgd; adamw for a ViT; muon, which needs fewest epochs, for small-cnn. One of: sgd, adamw, muon.
        learning_rate: Peak rate: 0.2 for sgd, 0.002 for adamw, 0.02 for muon.
        norm: The norm of the budget. One of: linf, l2.
        steps: Steps of the inner attack. fast takes one.
        step_size: Their length: 2.5 eps / steps, and 1.25 eps for a single step.
        target: Aim the inner attack at a class. One of: random, least-likely.
        project: For fast: off gives N-FGSM, which resists collapse better.
        ramp: Fraction of the run over which eps grows: 0.3 from linf 0.1 up.
        clean_weight: Weight of cross-entropy on clean images.
        adversarial_weight: Weight of cross-entropy on attacked images.
        pairing_weight: Weight of the pairing or squeezing term: 0.5; 6 for trades.
        pair: What that term acts on: logits by default. One of: logits, features.
        sigma: Noise: 0.25; for clp and squeezing 0.5, or 16/255 in colour.
        consistency: For gaussian: weight of agreement between two noisy copies.
        token_drop: For a ViT: each batch loses up to this fraction of patches.
        flip: Mirror images at random: on for colour images.
        validation: Fraction of the images held out for validation.
        precision: Mixed on CUDA, float32 elsewhere. One of: float32, bfloat16, float16.
        seed: Seed of every random draw.
        checkpoint: A file that keeps the finished work. The same call goes on from it.
    """


@verb
def compare_defences(
    models: Models, images: ImageSource, *, attacks: Attacks = (), surrogate: ModelSource | None = None,
    eps: float | str | None = None, norm: str = 'linf', weak_steps: int | None = None,
    weak_step_size: float | str | None = None, steps: int = 200, restarts: int = 10, seed: int = 0, client: Any = None,
    checkpoint: PathLike | None = None,
) -> DefenceComparison:  # fmt: skip
    """Set models side by side under weak and strong attacks.

    The models must share their image size and their classes, which they may name in different orders.

    Args:
        models: A list, or a dictionary that names them.
        images: A name, a path, a Dataset, an array or a result, as for `load_images`.
        attacks: Columns in place of the usual ones: methods or, from Python, {name: fn or method}.
        surrogate: Another model, on which the attack is made before it is transferred.
        eps: The attacks' budget in pixel units: 8/255 in linf, 0.5 in l2.
        norm: The norm of the budget. One of: linf, l2.
        weak_steps: Steps of weak PGD: 10, and 40 for grey images.
        weak_step_size: Their length: eps / 4, and eps / 30 for grey images.
        steps: How far weak PGD is carried on.
        restarts: Restarts of 20 long steps.
        seed: Seed of every random draw.
        client: A Dask scheduler's address, or a client, whose workers then share the images.
        checkpoint: A file that keeps the finished work. The same call goes on from it.
    """


@verb
def sweep_pairing(
    images: ImageSource, test_images: ImageSource, method: str = 'alp', *, weights: Sequence[float] | None = None,
    architecture: Architecture = 'small-cnn', device: str | None = None, exclude: ImageSource | None = None,
    eps: float | str | None = None, epochs: int = 10, width: int | None = None, batch_size: int = 128,
    optimiser: str | None = None, learning_rate: float | str | None = None, norm: str = 'linf', steps: int = 7,
    step_size: float | str | None = None, target: str | None = None, project: bool | None = None,
    ramp: float | str | None = None, clean_weight: float | str | None = None,
    adversarial_weight: float | str | None = None, pairing_weight: float | str | None = None, pair: str | None = None,
    sigma: float | str | None = None, consistency: float | str | None = None, token_drop: float | str = 0.0,
    flip: bool | None = None, validation: float | str = 0.02, precision: str | None = None, test_count: int = 500,
    seed: int = 0, checkpoint: PathLike | None = None,
) -> DefenceComparison:  # fmt: skip
    """Train and compare a model for each pairing weight.

    All models start from the same seed. `eps` is also the budget of the comparison.

    Args:
        images: A name, a path, a Dataset, an array or a result, as for `load_images`.
        test_images: The images to measure on.
        method: The defence. One of: alp, clp, logit-squeezing, trades.
        weights: The pairing weights.
        architecture: small-resnet, small-vit, small-cnn; a search's design or JSON file; or a model to start from.
        device: cuda, mps or cpu. By default, the first of them that is there.
        exclude: Images to keep out of the run, such as a test set.
        eps: The inner attack's budget in pixel units: 8/255 in linf, 0.5 in l2.
        epochs: Passes over the training images.
        width: Channels of small-resnet's first layer: 48.
        batch_size: Images in each update.
        optimiser: sgd; adamw for a ViT; muon, which needs fewest epochs, for small-cnn. One of: sgd, adamw, muon.
        learning_rate: Peak rate: 0.2 for sgd, 0.002 for adamw, 0.02 for muon.
        norm: The norm of the budget. One of: linf, l2.
        steps: Steps of the inner attack. fast takes one.
        step_size: Their length: 2.5 eps / steps, and 1.25 eps for a single step.
        target: Aim the inner attack at a class. One of: random, least-likely.
        project: For fast: off gives N-FGSM, which resists collapse better.
        ramp: Fraction of the run over which eps grows: 0.3 from linf 0.1 up.
        clean_weight: Weight of cross-entropy on clean images.
        adversarial_weight: Weight of cross-entropy on attacked images.
        pairing_weight: Weight of the pairing or squeezing term: 0.5; 6 for trades.
        pair: What that term acts on: logits by default. One of: logits, features.
        sigma: Noise: 0.25; for clp and squeezing 0.5, or 16/255 in colour.
        consistency: For gaussian: weight of agreement between two noisy copies.
        token_drop: For a ViT: each batch loses up to this fraction of patches.
        flip: Mirror images at random: on for colour images.
        validation: Fraction of the images held out for validation.
        precision: Mixed on CUDA, float32 elsewhere. One of: float32, bfloat16, float16.
        test_count: The most test images to compare on.
        seed: Seed of every random draw.
        checkpoint: A file that keeps the finished work. The same call goes on from it.
    """

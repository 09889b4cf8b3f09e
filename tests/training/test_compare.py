from itertools import permutations

import pytest
import torch

import explorer as ex
from explorer.cli import main
from tests.known import Wrapped, boundary_distance, linear, pixels, write_pictures
from tests.training.test_train import two_cues


def test_a_linear_models_row_is_its_exact_margin_and_transfer_is_weaker():
    images, eps = pixels(60), 0.006
    result = ex.compare_defences({"first": linear(), "second": linear(seed=1)}, images, eps=eps)
    survivors = result.survivors()
    safe = boundary_distance(linear(), images, "linf") > eps
    assert 10 < safe.sum() < 50
    for attack in ("Weak PGD", "Targeted PGD", "evaluate", "All together"):
        assert torch.equal(survivors[attack][0], safe)
    assert survivors["Transfer"][0].sum() > safe.sum()
    assert result.surrogates == ["second", "first"]


def test_the_step_that_breaks_an_image_grows_with_its_margin():
    images = pixels(60)
    result = ex.compare_defences([linear()], images, eps=0.1, weak_steps=5, weak_step_size=0.0005)
    steps, distances = result.first_step[0], boundary_distance(linear(), images, "linf")
    assert steps[distances > distances.median()].float().mean() > steps[distances <= distances.median()].float().mean()
    assert result.to_frame().loc[0, "Weak PGD"] == pytest.approx((steps > 5).float().mean())
    assert result.to_frame().loc[0, "evaluate"] == 0
    assert "Transfer" not in result.to_frame()


def test_masked_gradients_fool_weak_pgd_and_not_the_evaluation():
    masking = Wrapped(linear(), before=lambda images: (255 * images).round() / 255)
    row = ex.compare_defences([masking, linear()], pixels(30), eps=0.03).to_frame().loc[0]
    assert row["Weak PGD"] > 0.5
    assert row["Transfer"] < 0.1
    assert row["evaluate"] < 0.1


def test_a_sweep_squeezes_the_logits_as_its_weight_grows():
    start = ex.load_model(linear(shape=(1, 4, 4)), mean=0.5, std=0.1)
    training, test = two_cues(), two_cues(50)
    test = ex.load_images(test.images + 0.01, labels=test.labels)
    options = {"architecture": start, "epochs": 4, "batch_size": 32, "sigma": 0.05}
    result = ex.sweep_pairing(training, test, "logit-squeezing", weights=[0.5, 0], **options)
    sizes = result.logit_pairs[..., 0].abs().mean((1, 2))
    assert result.pairing_weights == [0, 0.5]
    assert sizes[1] < 0.5 * sizes[0]


def test_models_of_different_tasks_are_refused():
    with pytest.raises(ex.InputError, match="number of classes"):
        ex.compare_defences([linear(2), linear(3)], pixels())


PETS, QUICK = ["cat", "dog", "eel"], {"eps": 0.004, "steps": 1, "restarts": 0}


def pets():
    """One classifier three times: with names, without, and with its outputs and names in another order."""
    moved = Wrapped(linear(3), after=lambda logits: logits[:, [2, 0, 1]])
    return {
        "named": ex.load_model(linear(3), classes=PETS),
        "bare": linear(3),
        "moved": ex.load_model(moved, classes=["eel", "cat", "dog"]),
    }


@pytest.mark.parametrize("pair", [*permutations(["named", "bare"]), *permutations(["named", "moved"])], ids=str)
@pytest.mark.parametrize("numbered", [False, True])
def test_one_classifier_gets_one_row_whatever_its_names_and_place(pair, numbered):
    right = torch.arange(20) % 4 > 0
    labels = (linear(3)(pixels(20)).argmax(1) + ~right) % 3
    images = ex.load_images(
        pixels(20), labels=[PETS[each] for each in labels], model=pets()["named"] if numbered else None
    )
    result = ex.compare_defences({name: pets()[name] for name in pair}, images, **QUICK)
    survivors, safe = result.survivors(), right & (boundary_distance(linear(3), pixels(20), "linf") > 0.004)
    assert 0 < safe.sum() < right.sum()
    assert torch.equal(survivors["Clean"], right.expand(2, -1))
    assert torch.equal(survivors["evaluate"], safe.expand(2, -1))
    assert torch.equal(survivors["Transfer"][0], survivors["Transfer"][1])
    assert survivors["Transfer"][0].sum() < right.sum()
    assert (result.labelled, result.landscape_label) == (True, PETS[labels[0]])


def test_labels_that_could_mean_two_things_are_refused():
    named, bare, moved = pets().values()
    images = ex.load_images(pixels(3), labels=PETS, model=named)
    with pytest.raises(ex.InputError, match="only numbers"):
        ex.compare_defences([named, moved], ex.load_images(pixels(3), labels=[0, 1, 2]))
    with pytest.raises(ex.InputError, match="names none"):
        ex.compare_defences([bare, named, moved], images)
    with pytest.raises(ex.InputError, match="lacks classes"):
        ex.compare_defences([named, ex.load_model(linear(3), classes=["dog", "fox", "gnu"])], images)


def test_the_command_reads_class_folders_for_the_model_that_names_them(tmp_path):
    named = ex.load_model("cifar10-standard")
    bare, output = str(named.but(classes=None).save(tmp_path / "bare.safetensors")), str(tmp_path / "table")
    folder = str(write_pictures(tmp_path / "set", "truck/a.png", "frog/b.png", "bird/c.png"))
    images = ex.load_images(folder, model=named)
    right = named(images.images).argmax(1) == images.labels
    assert not right.all()
    for models in permutations([bare, "cifar10-standard"]):
        assert main(["compare-defences", *models, folder, "--steps", "1", "--restarts", "0", "--output", output]) == 0
        assert torch.equal(ex.load_result(output).survivors()["Clean"], right.expand(2, -1))

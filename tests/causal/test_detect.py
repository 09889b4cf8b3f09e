import pytest
import torch
from scipy.stats import mannwhitneyu
from torch.nn import functional as F

import explorer as ex
from tests.known import linear, pixels, tiny_vit


def test_the_score_is_the_distance_from_the_whole_images_features_to_those_of_its_chessboard_halves():
    vit, images = tiny_vit(), pixels()
    result = ex.detect(vit, images, calibration=pixels(19, seed=1), groups=2)
    is_black = ((torch.arange(4)[:, None] + torch.arange(4)) % 2 == 0).flatten()
    masks = [None, *(F.pad(each, (1, 0), value=True).view(1, 1, 1, -1) for each in (is_black, ~is_black))]
    whole, black, white = (vit.forward_features(images, attn_mask=each)[:, 0] for each in masks)
    assert torch.allclose(result.scores, (whole - (black + white) / 2).norm(dim=1), atol=1e-5)
    assert torch.equal(result.votes, vit.head(torch.stack([black, white], dim=1)).argmax(2))
    assert result.threshold == result.calibration_scores.max()


@pytest.mark.parametrize("options", [{}, {"groups": 4, "score": "kl", "false_alarm": 0.2}])
def test_clean_images_are_flagged_at_the_chosen_rate(options):
    result = ex.detect(linear(), pixels(3000), calibration=pixels(3000, seed=1), **options)
    assert result.flagged.float().mean().item() == pytest.approx(options.get("false_alarm", 0.05), rel=0.25)


def test_calibration_images_must_be_clean_and_enough():
    with pytest.raises(ex.InputError, match="needs 19 calibration images or more, not 18"):
        ex.detect(linear(), pixels(), calibration=pixels(18))
    with pytest.raises(ex.InputError, match="must be clean"):
        ex.detect(linear(), pixels(), calibration=ex.attack(linear(), pixels(30)))


def test_the_detector_sees_full_pgd_and_not_the_attack_aimed_at_it():
    images = ex.load_images("cifar10-sample")
    result = ex.compare_detectors("cifar10-vit", images[:10], calibration=images[10:], false_alarm=0.1)
    attacked, clean = result.attacked_scores[0, 0, result.success[0]], result.clean_scores[0]
    assert result.auroc().value == pytest.approx(mannwhitneyu(attacked, clean).statistic / (len(attacked) * len(clean)))
    false_alarms, detections = result.roc("Stopped at the first flip", "Low confidence").T
    area = torch.trapezoid(detections, false_alarms).item()
    assert result.auroc("Stopped at the first flip", "Low confidence").value == pytest.approx(area, abs=1e-6)
    assert result.auroc().value > 0.8
    assert result.success[2].sum() >= 5
    assert result.auroc("Adaptive").value < 0.5

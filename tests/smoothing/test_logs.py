import pytest
import torch

import explorer as ex
from explorer.plots.certificates import envelope
from tests.known import SHARED_DATA, linear, needs_shared_data, pixels

LOG = "idx\tlabel\tpredict\tradius\tcorrect\ttime\n0\t3\t3\t0.3\t1\t15.4\n"
LOG += "20\t7\t-1\t0.0\t0\t0:00:14.17\n40\t4\t2\t0.9\t0\t15.7\n"


def read(tmp_path, text):
    (tmp_path / "log").write_bytes(text.encode())
    return ex.load_result(tmp_path / "log")


@needs_shared_data
@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("cohen_cifar10_sigma_0.12", [407, 293, 0, 0]),
        ("cohen_cifar10_sigma_0.25", [374, 300, 214, 133]),
        ("cohen_cifar10_sigma_0.50", [326, 273, 207, 160]),
        ("cohen_cifar10_sigma_1.00", [236, 196, 170, 139]),
        ("salman_cifar10_full_sigma_0.25", [7665, 6116, 4225, 2506]),
    ],
)
def test_published_logs_give_their_known_counts(name, counts):
    log = ex.load_result(SHARED_DATA / "certify-logs" / name)
    assert [log.rate_at(r).count for r in (0, 0.25, 0.5, 0.75)] == counts


@pytest.mark.parametrize(
    "text",
    [LOG, "\ufeff" + LOG.replace("\n", "\r\n") + "\r\n", LOG.replace("\t", ","), LOG.replace("\t", ";").upper()],
    ids=["plain", "windows", "commas", "semicolons"],
)
def test_a_log_as_users_save_it(text, tmp_path):
    log = read(tmp_path, text)
    assert (log.names, log.predictions.tolist()) == (["0", "20", "40"], [3, -1, 2])
    assert [log.rate_at(r).count for r in (0.3, 0.31)] == [1, 0]
    assert ex.load_result(log.save(tmp_path / "again")).to_frame().equals(log.to_frame())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LOG.replace("0.3", "0,3"), "radius 0,3"),
        (LOG[:-9], "cut short"),
        (LOG.replace("radius", "r"), "no radius column"),
        ("", "neither"),
    ],
)
def test_a_doubtful_log_is_refused(text, message, tmp_path):
    with pytest.raises(ex.InputError, match=message):
        read(tmp_path, text)


def test_our_logs_round_radii_down_and_draw_beside_others(tmp_path):
    ours = ex.certify(linear(), pixels(20), n=500)
    log = ex.load_result(ours.write_log(tmp_path / "ours"))
    assert torch.equal(log.predictions, ours.predictions)
    assert ((log.radii <= ours.radii) & (log.radii >= 0.99 * ours.radii)).all()
    other = read(tmp_path, LOG)
    assert envelope([ours, other], [0, 0.3]).tolist() == [ours.accuracy_at(0), max(1 / 3, ours.accuracy_at(0.3))]
    assert {each.label for each in ours.plot(beside=[other])} >= {ours.description, "log (a log)"}

import pytest

from shmfast.base import progress


def test_nothing_happens_unless_someone_watches():
    with progress.stage("filling"):
        progress.advance(1, 2)
        assert list(progress.each("abc")) == ["a", "b", "c"]


def test_parts_share_their_stage_and_never_run_backwards():
    shares = []
    with progress.watching() as watched, progress.stage("scoring"):
        assert watched.stage.share is None
        for _ in progress.each("ab", sizes=[1, 3]):
            for _ in progress.each("cd"):
                progress.advance(1, 2)
                progress.advance(1, 4)
                with progress.stage("filling"):
                    progress.advance(1, 1)
                    shares.append((watched.stage.name, watched.stage.share))
        assert watched.stage.share == 1
    assert shares == [("scoring", pytest.approx(n / 16)) for n in (1, 3, 7, 13)]
    assert watched.stage is None


def test_a_stage_within_another_starts_anew():
    with progress.watching() as watched, progress.stage("repairing"):
        with progress.stage("fitting"):
            progress.advance(3, 3)
        with progress.stage("filling"):
            progress.advance(1, 4)
            assert (watched.stage.name, watched.stage.share) == ("filling", 0.25)
        assert (watched.stage.name, watched.stage.share) == ("repairing", None)

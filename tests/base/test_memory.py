import pytest

from shmfast.base.memory import usable_memory


@pytest.mark.parametrize(
    ("groups", "limits"),
    [
        ("0::/job/step", {"job/step/memory.max": "max", "job/memory.max": "5000"}),
        ("0::/", {"memory.max": "5000"}),
        ("3:cpu:/a\n2:memory:/docker/a", {"memory/memory.limit_in_bytes": "5000"}),
    ],
)
def test_a_containers_limit_counts(tmp_path, groups, limits):
    files = {f"sys/fs/cgroup/{name}": text for name, text in limits.items()}
    for name, text in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert usable_memory(tmp_path) == 5000
    assert usable_memory(tmp_path / "nothing") > 1e8

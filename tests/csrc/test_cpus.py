import pytest

from shmfast.extensions import _native

VERSION_1 = "5:cpuset:/other\n4:cpu,cpuacct:/pod/box\n0::/"


def version_1(folder, time):
    return {f"cpu/{folder}/cpu.cfs_quota_us": time, f"cpu/{folder}/cpu.cfs_period_us": 100000}


@pytest.mark.parametrize(
    ("groups", "files", "cpus"),
    [
        ("0::/", {"cpu.max": "200000 100000"}, 2),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "5000 50000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/", {"cpu.max": "100000 0"}, None),
        ("0::/", {}, None),
        ("0::/a:b/c", {"a:b/cpu.max": "3000 1000", "a:b/c/cpu.max": "8000 1000"}, 3),
        ("0::/a/b", {"a/cpu.max": "max 1000", "a/b/cpu.max": "8000 1000"}, 8),
        ("0::/a/b", {"c/cpu.max": "1000 1000"}, None),
        (VERSION_1, version_1("pod/box", 400000) | version_1("other", 100000), 4),
        (VERSION_1, version_1("pod/box", -1) | version_1("pod", 150000), 2),
        (VERSION_1, version_1(".", 600000), 6),  # Docker mounts the container's group as the top
        (VERSION_1, version_1(".", -1), None),
    ],
)
def test_a_containers_cpu_quota(tmp_path, groups, files, cpus):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert _native.cpu_quota(str(tmp_path)) == cpus


def test_a_system_without_control_groups_has_no_quota(tmp_path):
    assert _native.cpu_quota(str(tmp_path)) is None

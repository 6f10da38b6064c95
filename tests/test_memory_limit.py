import pytest

from comove.base.errors import cgroup_limits

V1, UNLIMITED = "memory.limit_in_bytes", 9223372036854771712


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", {"memory.max": 500}),
        ("0::/user/job", {"user/memory.max": 900, "user/job/memory.max": 500, "other/memory.max": 1}),
        ("0::/pod/box/job", {"pod/memory.max": 500, "pod/box/memory.max": 900, "pod/box/job/memory.max": "max"}),
        ("5:cpu:/x\n4:memory:/job\n0::/", {f"memory/{V1}": UNLIMITED, f"memory/job/{V1}": 500, f"memory/x/{V1}": 1}),
        ("4:memory:/docker/abc", {f"memory/{V1}": 500}),
        ("4:memory:/docker/abc/job", {f"memory/{V1}": 900, f"memory/job/{V1}": 500}),
    ],
)
def test_the_lowest_limit_over_the_process_counts(tmp_path, membership, files):
    texts = {f"sys/fs/cgroup/{name}": limit for name, limit in files.items()} | {"proc/self/cgroup": membership}
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert min(cgroup_limits(tmp_path)) == 500


def test_a_system_without_cgroups_has_no_limit(tmp_path):
    assert list(cgroup_limits(tmp_path)) == []

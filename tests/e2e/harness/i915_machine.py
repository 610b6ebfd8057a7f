"""The folder that tests/mocks/i915.c takes for the machine. The benchmark uses it too."""

from pathlib import Path

# Each with its PCI id, the name of its metrics, and the mock's settings.
CHIPS: dict[str, tuple[int, str, dict[str, int]]] = {
    "hsw": (0x0416, "hsw", {"GEN": 7, "FORMAT": 5, "HZ": 12_500_000}),
    "bdw": (0x1616, "bdw", {"GEN": 8, "HZ": 12_500_000}),
    "kbl": (0x5916, "kblgt2", {"GEN": 9}),
    "tgl": (0x9A49, "tglgt2", {"GEN": 12, "HZ": 19_200_000}),
    "dg2": (0x56A5, "acmgt1", {"GEN": 12, "FORMAT": 12, "HZ": 19_200_000, "OA_HZ": 38_400_000}),
    "mtl": (0x7D55, "mtlgt3", {"GEN": 12, "FORMAT": 12, "HZ": 19_200_000, "OA_HZ": 38_400_000}),
}


def make_machine(root: Path, chip: str) -> dict[str, str]:
    """Gives the mock's variables. The GPU is card1, as it is where a boot console took card0."""
    pci_id, _, settings = CHIPS[chip]
    files = {
        "sys/gpu/vendor": "0x8086",
        "sys/gpu/device": hex(pci_id),
        "sys/dev/char/226:1/gt_min_freq_mhz": "300",
        "sys/dev/char/226:1/gt_max_freq_mhz": "1100",
        "proc/sys/dev/i915/perf_stream_paranoid": "1",
        "proc/sys/dev/i915/oa_max_sample_rate": "100000",
        "dev/dri/renderD128": "",
        "log": "",
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text and text + "\n")
    for name in ("sys/dev/char/226:1/metrics", "ids", "tmp"):
        (root / name).mkdir()
    for name in ("class/drm/card1", "class/drm/renderD128", "dev/char/226:1", "dev/char/226:128"):
        (root / "sys" / name).mkdir(parents=True, exist_ok=True)
        (root / "sys" / name / "device").symlink_to("../../../gpu")
    return {"MOCK_I915": str(root)} | {f"MOCK_I915_{k}": str(v) for k, v in settings.items()}

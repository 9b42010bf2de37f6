"""Search every wheel of some MediaPipe releases for a usage uploader or an HTTP client. Exits with 1 if one has any."""

import argparse
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from bodyfit.detection.mediapipe_release import CHECKED_RELEASES

PLATFORMS = {
    "Linux": ("manylinux_2_28_x86_64", "manylinux_2_28_aarch64"),
    "macOS": ("macosx_11_0_arm64", "macosx_11_0_x86_64"),
    "Windows": ("win_amd64", "win_arm64"),
}
TRACES = (b"clearcut", b"play.googleapis.com", b"curl_easy", b"nsurlsession", b"wininet", b"winhttp")


def download(release, platform, folder):
    """The wheel, or None if the release has none for the platform."""
    command = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary", ":all:", "--dest", folder]
    subprocess.run([*command, "--platform", platform, f"mediapipe=={release}"], capture_output=True, check=False)
    return next(Path(folder).glob("*.whl"), None)


def traces_in(wheel):
    """Those of `TRACES` that occur in any file of a wheel."""
    with zipfile.ZipFile(wheel) as archive:
        contents = [archive.read(name).lower() for name in archive.namelist()]
    return [trace.decode() for trace in TRACES if any(trace in content for content in contents)]


def is_clean(release, system):
    """Whether a release has a wheel for this system, and none of its wheels has a trace. Prints each one's."""
    findings = []
    for platform in PLATFORMS[system]:
        with tempfile.TemporaryDirectory() as folder:
            wheel = download(release, platform, folder)
            if wheel:
                findings.append(traces_in(wheel))
                print(f"{wheel.name}: {', '.join(findings[-1]) or 'nothing found'}")
    if not findings:
        print(f"{release}: no wheel for {system} could be downloaded")
    return bool(findings) and not any(findings)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("releases", nargs="*", default=CHECKED_RELEASES)
    verdicts = [is_clean(release, system) for release in parser.parse_args().releases for system in PLATFORMS]
    sys.exit(not all(verdicts))

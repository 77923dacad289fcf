"""Every benchmark, or those named, each in a process of its own."""

import argparse
import subprocess
import sys

PARTS = (
    "womd",
    "kernels",
    "nuplan",
    "gpudrive",
    "trajectron",
    "store",
    "device",
    "host",
    "commands",
)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("data", help="the folder that JAXFEAT_TEST_DATA would name")
    parser.add_argument("parts", nargs="*", default=PARTS, help=f"any of {', '.join(PARTS)}")
    parser.add_argument(
        "--peer",
        nargs=3,
        action="append",
        default=[],
        metavar=("PART", "NAME", "COMMAND"),
        help="a command that times a peer; 'python -m benchmarks.PART --help' lists the names",
    )
    options = parser.parse_args()
    for part in options.parts:
        print(f"\n## {part}\n", flush=True)
        peers = [f"--{name}={command}" for own, name, command in options.peer if own == part]
        subprocess.run(
            [sys.executable, "-m", f"benchmarks.{part}", options.data, *peers], check=True
        )


if __name__ == "__main__":
    main()

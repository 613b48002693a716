import argparse
import os
import platform
import subprocess
import sys
from importlib.metadata import version

BENCHMARKS = (
    "speed",
    "real_size",
    "growth",
    "classroom",
    "pages",
    "compat",
    "relay",
    "what_if",
    "schemas",
    "sweeps",
    "circuit",
    "sources",
    "words",
    "outcomes",
    "studies",
    "divergence",
    "imports",
    "gallery",
    "load",
    "heavy",
    "costs",
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"any of {', '.join(BENCHMARKS)}; default: all"
    )
    names = parser.parse_args().names or BENCHMARKS
    if unknown := set(names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark called {', '.join(sorted(unknown))}")
    libraries = ", ".join(f"{name} {version(name)}" for name in ("torch", "transformers"))
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}, {libraries}")
    for name in names:
        print(f"\n== {name}", flush=True)
        # Each in a process of its own, so that none measures what another left behind.
        subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)


if __name__ == "__main__":
    main()

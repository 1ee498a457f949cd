#!/usr/bin/env python3
"""Run placelog from this checkout, on a machine that has only Python 3.11 or later.

  python3 dev.py demo               the demo, or any other placelog command
  python3 dev.py test               lint, types, import rules, then all tests
  python3 dev.py test ARGS...       pytest alone, with these arguments
  python3 dev.py bench NAME ARGS... benchmarks/NAME.py

The first run installs uv into the cache (PLACELOG_CACHE_DIR), and the locked dependencies into .venv.
The tests need Chromium: as root on Debian it is installed for you.
"""

# Kept readable by old Pythons, so that they reach the version message.
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

UV_VERSION = "0.13.15"
ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
SCRIPTS = "Scripts" if os.name == "nt" else "bin"
BROWSERS = ("chromium", "chromium-browser", "google-chrome")
CHECKS = (["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"])


def say(message):
    print(message, file=sys.stderr, flush=True)


def cache_dir():
    if os.environ.get("PLACELOG_CACHE_DIR"):
        return Path(os.environ["PLACELOG_CACHE_DIR"]).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "placelog"


def private_uv():
    """The pinned uv. It is installed aside and then moved, so an interrupted run leaves nothing half done."""
    program = "uv.exe" if os.name == "nt" else "uv"
    uv = cache_dir() / f"uv-{UV_VERSION}" / program
    if not uv.exists():
        say(f"Installing uv {UV_VERSION} into {uv.parent}")
        uv.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=uv.parent) as scratch:
            os.replace(install_uv(Path(scratch)) / program, uv)
    return uv


def install_uv(scratch):
    """Install uv under `scratch`, and return the directory that holds the program."""
    install = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--only-binary=:all:"]
    if succeeds(sys.executable, "-m", "venv", scratch / "venv"):
        subprocess.run([scratch / "venv" / SCRIPTS / "python", *install, f"uv=={UV_VERSION}"], check=True)
        return scratch / "venv" / SCRIPTS
    # Debian and Ubuntu ship Python without ensurepip, and often without pip.
    if succeeds(sys.executable, "-m", "pip", "--version"):
        subprocess.run([sys.executable, *install, "--target", scratch / "target", f"uv=={UV_VERSION}"], check=True)
        return scratch / "target" / "bin"
    sys.exit("This Python has neither pip nor ensurepip. Install one (on Debian: python3-venv) and run this again.")


def succeeds(*command):
    return subprocess.run(command, capture_output=True).returncode == 0


def sync(*more):
    uv = [private_uv(), "--system-certs", "--quiet"]
    python = VENV / SCRIPTS / ("python.exe" if os.name == "nt" else "python")
    if not python.exists():
        say(f"Installing the locked dependencies into {VENV}")
        subprocess.run([*uv, "venv", "--allow-existing", "--python", sys.executable, VENV], check=True)
    install = ["pip", "install", "--python", python, "-r", "requirements.lock", "-e", ".", *more]
    subprocess.run([*uv, *install], cwd=ROOT, check=True)
    os.environ["PATH"] = f"{VENV / SCRIPTS}{os.pathsep}{os.environ.get('PATH', os.defpath)}"


def become(program, *args):
    """Replace this process, so that signals and the exit status are the program's own."""
    command = [shutil.which(program) or program, *args]
    if os.name == "nt":
        sys.exit(subprocess.call(command))
    os.execv(command[0], command)


def set_up_browser():
    """The page's tests drive Chromium. Without it they fail and say what to install, and the other tests still run."""
    if os.environ.get("PLACELOG_CHROMIUM") or any(map(shutil.which, BROWSERS)):
        return
    release = Path("/etc/os-release")
    on_debian = release.exists() and "ID=debian" in release.read_text(encoding="utf-8").split()
    if not on_debian or os.geteuid() != 0:
        say("The tests in tests/web need Chromium or Chrome, on PATH or named in PLACELOG_CHROMIUM.")
        say("Debian: sudo apt-get install chromium. Ubuntu: sudo snap install chromium. Or install Google Chrome.")
        return
    say("Installing Debian's chromium, for the tests of the web page")
    apt = ["apt-get", "-qq", "-y", "-o", "DPkg::Lock::Timeout=120"]
    unattended = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
    subprocess.run([*apt, "update"], env=unattended)  # one unreachable source need not stop the install
    install = [*apt, "install", "--no-install-recommends", "chromium", "fonts-dejavu-core"]
    subprocess.run(install, env=unattended, stdout=subprocess.DEVNULL, check=True)


def reaches_web_tests(args):
    web = ROOT / "tests" / "web"
    paths = [path.resolve() for path in (Path(arg.partition("::")[0]) for arg in args) if os.path.exists(path)]
    return not paths or any(web.is_relative_to(path) or path.is_relative_to(web) for path in paths)


def test(args):
    os.chdir(ROOT)
    if reaches_web_tests(args):
        set_up_browser()
    if not args:
        for check in CHECKS:
            say(f"$ {' '.join(check)}")
            subprocess.run(check, check=True)
        # Fetched here because pytest would hide the progress.
        subprocess.run(["python", "-c", "import placelog.stack; placelog.stack.fetch_all()"], check=True)
        # Much of the suite waits on servers, so three workers keep two cores busy. Reordering would leave the
        # files with few tests, which are the slow ones, for the end.
        args = ["--numprocesses=3", "--dist=loadfile", "--no-loadscope-reorder", "--durations=10"]
    become("pytest", *args)


def bench(args):
    sources = sorted((ROOT / "benchmarks").glob("*.py"))
    names = [source.stem for source in sources if '"__main__"' in source.read_text(encoding="utf-8")]
    names += sorted(source.parent.name for source in (ROOT / "benchmarks").glob("*/__main__.py"))
    if not args or args[0] not in names:
        say(f"Name a benchmark: {', '.join(names)}")
        sys.exit(2)
    # The working directory stays, so that paths among the arguments mean what was typed.
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    become("python", "-m", f"benchmarks.{args[0]}", *args[1:])


def main(args):
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"placelog needs Python 3.11 or later, and this is {sys.version.split()[0]}.")
    if not args or args[0] in ("-h", "--help"):
        print(__doc__)
        return
    sync(*["--group", "moves"] * (args[:2] == ["bench", "moves"]))
    if args[0] in ("test", "bench"):
        # These start hundreds of processes, and each would otherwise compile every library again.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    if args[0] == "test":
        test(args[1:])
    elif args[0] == "bench":
        bench(args[1:])
    else:
        become("placelog", *args)


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except subprocess.CalledProcessError as error:
        sys.exit(f"dev.py: `{' '.join(map(str, error.cmd))}` failed with status {error.returncode}.")
    except OSError as error:
        sys.exit(f"dev.py: {error}")
    except KeyboardInterrupt:
        sys.exit(130)

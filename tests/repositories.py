"""Throwaway git repositories."""

import os
import subprocess

RIGHT = "def gemm(a, b):\n    return a @ b\n"
NARROW = "def gemm(a, b):\n    return a.bfloat16().float() @ b\n"
KERNELS = """
import gemmbench
import impl

@gemmbench.kernel(dtype="float32")
def mine(a, b):
    return impl.gemm(a, b)
"""
IDENTITY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "test"), ("EMAIL", "test@example.invalid"))
}


class Repo:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        self.git("init", "--quiet", "--initial-branch=main")

    def git(self, *arguments):
        command = ["git", "-c", "protocol.file.allow=always", *map(str, arguments)]
        done = subprocess.run(
            command, cwd=self.folder, env=os.environ | IDENTITY, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def commit(self, files, subject="Change"):
        """A file whose text is None is deleted."""
        for name, text in files.items():
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink() if text is None else path.write_text(text)
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", subject)
        return self.git("rev-parse", "HEAD")

    def snapshot(self):
        """Every file, git's own included."""
        return {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}

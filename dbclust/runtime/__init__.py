"""What a running call may use (threads, memory), how it is watched (Ctrl-C, progress), and how it fails."""

from dbclust.runtime.jobs import Job, checkpoint, current_job, running, stage
from dbclust.runtime.memory import format_bytes, over_budget, require_memory
from dbclust.runtime.threads import run_chunks, run_each

__all__ = [
    "Job",
    "checkpoint",
    "current_job",
    "format_bytes",
    "over_budget",
    "require_memory",
    "run_chunks",
    "run_each",
    "running",
    "stage",
]

from pathlib import Path


def is_running(pid):
    """False for a zombie too: in a container, nobody may be there to reap an orphan."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False

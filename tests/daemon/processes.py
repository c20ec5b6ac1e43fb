import psutil


def is_running(pid):
    """False for a zombie too: in a container, nobody may be there to reap an orphan."""
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False

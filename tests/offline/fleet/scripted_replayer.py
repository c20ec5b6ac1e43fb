"""The real process of a rig, which does as the rig is named and needs no torch."""

import os
import time

from coincide.offline.fleet import replayers


def act(order):
    has_been_tried = order.folder.exists()
    order.folder.mkdir(exist_ok=True)
    name = order.folder.name
    if name == "crashes" or (name == "crashes once" and not has_been_tried):
        os._exit(3)
    if name == "meets a bug":
        raise KeyError("flow")
    if name == "never ends":
        time.sleep(3600)


if __name__ == "__main__":
    replayers._replay = act
    replayers.main()

"""The names of an OPC UA server's nodes, and the search for its variables."""

import logging
import re
from collections import deque
from typing import Any

from coincide.adapters.live.offers import MAX_OFFERS
from coincide.adapters.live.opcua_session import ua, value_of

log = logging.getLogger(__name__)

MAX_TOPIC_CHARACTERS = 255
FIRST_MOVABLE_INDEX = 2
"""Index 0 is always the standard's namespace, and 1 the server's own, whose URI may change with its host name."""

_NAMESPACE = re.compile(r"(?:ns=(?P<index>\d+);|nsu=(?P<uri>[^;]+);)?(?P<identifier>.*)", re.DOTALL)


class Namespaces:
    """A server may number its namespaces anew when it starts. So an index means the URI that it had on first use."""

    def __init__(self, endpoint: str) -> None:
        self.uris: list[str] = []
        """The server's, in their present order."""
        self._endpoint = endpoint
        self._tied: dict[int, str] = {}
        self._last_indices: dict[int, int] = {}

    def node_of(self, text: str) -> Any:
        """The node id with its namespace's present index; the null id if the server can have no such node."""
        index, uri, identifier = _parts(text)
        if FIRST_MOVABLE_INDEX <= index < len(self.uris):
            self._tied.setdefault(index, self.uris[index])
        uri = uri or self._tied.get(index)
        if uri and uri not in self.uris:
            return ua.NodeId()
        present = self.uris.index(uri) if uri else index
        if index in self._tied and present != self._last_indices.get(index, index):
            self._last_indices[index] = present
            remedy = f"Write nsu={_escaped(self._tied[index])}; in the config, or it is lost when the daemon restarts"
            log.warning("%s has moved ns=%d to %d, and it is followed. %s", self._endpoint, index, present, remedy)
        return _node(identifier, present)

    def text_of(self, node: Any) -> str:
        """As a config should name it: by its namespace's URI, where that could move."""
        by_index = node.to_string()
        if not FIRST_MOVABLE_INDEX <= node.NamespaceIndex < len(self.uris):
            return by_index
        by_uri = f"nsu={_escaped(self.uris[node.NamespaceIndex])};{_parts(by_index)[2]}"
        return by_uri if len(by_uri) <= MAX_TOPIC_CHARACTERS else by_index

    def spelled(self, text: str) -> str:
        """For a message, with the URI that its index is tied to."""
        uri = self._tied.get(_parts(text)[0])
        return f"{text} of {uri}" if uri else text


async def variables_under(client: Any, root: Any) -> dict[Any, str]:
    """Each with its path. The standard's own nodes and properties are left out."""
    if root.is_null():
        return {}
    paths = {}
    seen = {root}
    waiting = deque([(root, "")])
    kind = await client.get_node(root).read_attribute(ua.AttributeIds.NodeClass, raise_on_bad_status=False)
    if value_of(kind) == ua.NodeClass.Variable:
        paths[root] = (await client.get_node(root).read_browse_name()).Name
    while waiting and len(paths) < MAX_OFFERS and len(seen) < 4 * MAX_OFFERS:
        parent, path = waiting.popleft()
        for child in await client.get_node(parent).get_children_descriptions():
            node = ua.NodeId(child.NodeId.Identifier, child.NodeId.NamespaceIndex)
            is_property = child.ReferenceTypeId.Identifier == ua.ObjectIds.HasProperty
            if node.NamespaceIndex and node not in seen and not is_property:
                seen.add(node)
                waiting.append((node, f"{path}{child.BrowseName.Name}/"))
                if child.NodeClass == ua.NodeClass.Variable and len(paths) < MAX_OFFERS:
                    paths[node] = f"{path}{child.BrowseName.Name}"
    return paths


def _parts(text: str) -> tuple[int, str | None, str]:
    """The namespace's index or URI, and the rest, such as `s=Flow`."""
    found = _NAMESPACE.fullmatch(text)
    assert found
    uri = found["uri"] and found["uri"].replace("%3B", ";")
    return int(found["index"] or 0), uri, found["identifier"]


def _escaped(uri: str) -> str:
    return uri.replace(";", "%3B")


def _node(identifier: str, index: int) -> Any:
    if identifier.startswith("s="):  # It may hold semicolons, at which asyncua would split it.
        return ua.NodeId(identifier[2:], index, ua.NodeIdType.String)
    try:
        return ua.NodeId.from_string(f"ns={index};{identifier}")
    except ua.UaError:
        return ua.NodeId()

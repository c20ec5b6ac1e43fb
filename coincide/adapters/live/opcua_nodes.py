"""The names of an OPC UA server's nodes, and the search for its variables."""

import re
from collections import deque
from typing import Any

from coincide.adapters.live.offers import MAX_OFFERS
from coincide.adapters.live.opcua_session import ua, value_of

MAX_TOPIC_CHARACTERS = 255
FIRST_MOVABLE_INDEX = 2
"""Index 0 is always the standard's namespace, and 1 the server's own, whose URI may change with its host name."""

_NAMESPACE = re.compile(r"(?:ns=(?P<index>\d+);|nsu=(?P<uri>[^;]+);)?(?P<identifier>.*)", re.DOTALL)


class Namespaces:
    """A server's, in their present order. It may number them anew whenever it starts."""

    def __init__(self, uris: list[str]) -> None:
        self._uris = uris

    def uri_of(self, text: str) -> str | None:
        """What the node id's index stands for at present, if that could change."""
        index = _parts(text)[0]
        return self._uris[index] if FIRST_MOVABLE_INDEX <= index < len(self._uris) else None

    def node_of(self, text: str, pinned_uri: str | None = None) -> Any:
        """The node id with its namespace's present index; the null id if the server can have no such node."""
        index, uri, identifier = _parts(text)
        uri = uri or pinned_uri
        if uri and uri not in self._uris:
            return ua.NodeId()
        return _node(identifier, self._uris.index(uri) if uri else index)

    def text_of(self, node: Any) -> str:
        """As a config should name it: by its namespace's URI, where that could move."""
        by_index = node.to_string()
        uri = self.uri_of(by_index)
        if not uri:
            return by_index
        by_uri = f"nsu={uri.replace(';', '%3B')};{_parts(by_index)[2]}"
        return by_uri if len(by_uri) <= MAX_TOPIC_CHARACTERS else by_index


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


def _node(identifier: str, index: int) -> Any:
    if identifier.startswith("s="):  # It may hold semicolons, at which asyncua would split it.
        return ua.NodeId(identifier[2:], index, ua.NodeIdType.String)
    try:
        return ua.NodeId.from_string(f"ns={index};{identifier}")
    except ua.UaError:
        return ua.NodeId()

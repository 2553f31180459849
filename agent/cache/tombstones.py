"""Remembering deletions, so that a late event or a slow read brings nothing back."""


class Tombstones:
    """When the most recent deletions were heard of. A resync corrects for older ones."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._deleted_at: dict[str, int] = {}

    def __contains__(self, resource_id: str) -> bool:
        return resource_id in self._deleted_at

    def add(self, resource_id: str, now: int) -> None:
        self._deleted_at.pop(resource_id, None)
        self._deleted_at[resource_id] = now
        if len(self._deleted_at) > self._capacity:
            del self._deleted_at[next(iter(self._deleted_at))]

    def discard(self, resource_id: str) -> None:
        self._deleted_at.pop(resource_id, None)

    def overrule(self, resource_id: str, read_began: int) -> bool:
        """Whether the resource was deleted after a read that lists it began.

        If not, the read proves that the resource exists, and any tombstone of it is removed.
        """
        if self._deleted_at.get(resource_id, 0) > read_began:
            return True
        self.discard(resource_id)
        return False

"""What a JSON text would cost to parse, judged without parsing it."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class JsonSize:
    """Bytes alone say little: `[],` has three, and takes over sixty in memory."""

    length: int = 0
    values: int = 0

    @classmethod
    def of(cls, text: bytes) -> "JsonSize":
        """Each value follows a comma or an opening bracket. Those inside strings count too."""
        return cls(len(text), sum(map(text.count, (b",", b"[", b"{"))))

    def __add__(self, other: "JsonSize") -> "JsonSize":
        return JsonSize(self.length + other.length, self.values + other.values)

    def excess_over(self, limit: "JsonSize") -> str | None:
        """How it exceeds the limit, in words that follow "it", or None if it does not."""
        if self.length > limit.length:
            return f"is larger than {limit.length // 2**20} MiB"
        if self.values > limit.values:
            return f"holds more than {limit.values:,} values"
        return None

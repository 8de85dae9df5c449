"""How `sampling.batch_size` cuts a task's examples into steps."""

from typing import NamedTuple


class Steps(NamedTuple):
    size: int  # examples in a step
    in_pass: int  # over all examples
    in_epoch: int

    @classmethod
    def of(cls, examples: int, batch_size: int | str, over_all: int, most: int | None) -> "Steps":
        """`batch_size: all` takes `over_all` steps. An epoch ends at `most` examples."""
        size = batch_size if isinstance(batch_size, int) else max(-(-examples // over_all), 1)
        in_pass = -(-examples // size)
        return cls(size, in_pass, in_pass if most is None else min(in_pass, max(most // size, 1)))

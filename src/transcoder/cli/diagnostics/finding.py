"""What one check found."""

from typing import Literal

State = Literal["ok", "note", "broken"]
Finding = tuple[State, str]

"""Changes no table. The routines gain the planner's settings, which a pooler does not keep."""

ID = "0010_routine_settings"


async def forwards() -> None:
    """Piccolo needs it. The routines are installed after any migration."""

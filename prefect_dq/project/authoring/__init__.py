"""Writing projects that plain GX 1.x opens: a new one, a suite added to one, or the copy of an old one."""
